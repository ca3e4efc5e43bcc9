//! What is pushed over OTLP.

use opentelemetry_proto::tonic::metrics::v1::{AggregationTemporality, Metric, metric::Data};

use opentelemetry_proto::tonic::metrics::v1::number_data_point;

use crate::support::{Gpu, Machine, Model, Node, PROTOCOLS, Receiver, Scrape, Server, assert_close, eventually};

const ECC: &str = r#"amd.gpu.ecc_errors{block="umc",severity="correctable"}"#;

/// The standard translation to Prometheus, as far as our units need it.
fn translate(metric: &Metric) -> String {
    let units = [
        ("", ""),
        ("1", ""),
        ("s", "_seconds"),
        ("Cel", "_celsius"),
        ("W", "_watts"),
        ("J", "_joules"),
        ("V", "_volts"),
        ("By", "_bytes"),
        ("Hz", "_hertz"),
        ("rpm", "_rpm"),
        ("{transfer}/s", "_per_second"),
    ];
    let name = metric.name.replace('.', "_") + units.iter().find(|(unit, _)| *unit == metric.unit).unwrap().1;
    match &metric.data {
        Some(Data::Sum(sum)) if sum.is_monotonic => name + "_total",
        _ if metric.unit == "1" => name.replace("_ratio", "") + "_ratio",
        _ => name,
    }
}

#[test]
fn a_push_translates_to_exactly_the_scrape() {
    let machine = Machine::with([Gpu { partitions: 2, ..Gpu::new(0, Model::Mi300x) }, Gpu::new(1, Model::Radeon)]);
    for protocol in PROTOCOLS {
        let receiver = Receiver::start();
        let server = Server::start(
            &mut machine.pushing(&receiver.url, &["--otlp.protocol", protocol, "--labels.instance", "copy"]),
        );
        let push = receiver.next();
        let (pushed, scraped) = (push.points_named(translate), server.scrape());
        assert_eq!(pushed.gpu_differences(&scraped), [""; 0]);
        assert!(pushed.0.keys().eq(scraped.0.keys()));
        assert_eq!(push.metric("amd.gpu.temperature").unit, "Cel");
        assert!(push.metrics().iter().all(|metric| !metric.description.is_empty()));
    }
}

#[test]
fn counters_are_cumulative_from_one_start_and_a_vanished_series_stops() {
    let (machine, receiver) = (Machine::one(Model::Mi300x), Receiver::start());
    let _server = Server::start(&mut machine.pushing(&receiver.url, &[]));
    let before = receiver.next();
    machine.node.advance(machine.root(), 67.0).unwrap();
    machine.remove(0, &["ras/umc_err_count", "mem_info_gtt_used"]);
    let lacks_gtt = || receiver.next().points().count(r#"amd.gpu.memory_used{pool="gtt"}"#) == 0;
    eventually("a push follows the change", || lacks_gtt().then_some(()));
    let after = receiver.fresh();

    let [first, last] = [&before, &after].map(|push| push.sum("amd.gpu.energy"));
    assert!(last.is_monotonic && last.aggregation_temporality() == AggregationTemporality::Cumulative);
    assert_eq!(first.data_points[0].start_time_unix_nano, last.data_points[0].start_time_unix_nano);
    assert_close(after.points().value("amd.gpu.energy") - before.points().value("amd.gpu.energy"), 644.0 * 67.0);
    for series in [ECC, r#"amd.gpu.memory_used{pool="gtt"}"#] {
        assert_eq!([&before, &after].map(|push| push.points().count(series)), [1, 0]);
    }
}

#[test]
fn a_cumulative_sum_that_falls_gets_a_new_start_time_and_the_others_keep_theirs() {
    let (machine, receiver) = (Machine::one(Model::Mi300x), Receiver::start());
    machine.put(0, "ras/umc_err_count", "ue: 0\nce: 100\n");
    machine.put(0, "ras/gfx_err_count", "ue: 0\nce: 7\n");
    let _server = Server::start(&mut machine.pushing(&receiver.url, &[]));
    // The start time and the time of the next point that has this value.
    let times = |value: f64| {
        eventually("the point is pushed", || {
            let request = Some(receiver.next()).filter(|request| request.points().count("amd.gpu.ecc_errors") > 0)?;
            let points = &request.sum("amd.gpu.ecc_errors").data_points;
            let point = points.iter().find(|point| point.value == Some(number_data_point::Value::AsDouble(value)))?;
            Some((point.start_time_unix_nano, point.time_unix_nano))
        })
    };
    let (first_start, before_fall) = times(100.0);
    machine.put(0, "ras/umc_err_count", "ue: 0\nce: 2\n");
    let (new_start, _) = times(2.0);
    machine.put(0, "ras/umc_err_count", "ue: 0\nce: 3\n");
    assert!(new_start > before_fall);
    assert_eq!([times(3.0).0, times(7.0).0], [new_start, first_start]);
}

#[test]
fn deltas_add_up_to_the_true_increase_across_a_gap_and_a_driver_reload() {
    let (machine, receiver) = (Machine::one(Model::Mi300x), Receiver::start());
    machine.put(0, "ras/umc_err_count", "ue: 0\nce: 100\n");
    let mut command = machine.pushing(&receiver.url, &[]);
    let _server = Server::start(command.env("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "Delta"));
    let mut pushes = vec![receiver.next()];
    for content in ["ue: 0\nce: 103\n", "Query currently inaccessible\n", "ue: 0\nce: 110\n", "ue: 0\nce: 2\n"] {
        machine.put(0, "ras/umc_err_count", content);
        pushes.extend(receiver.take_all());
        pushes.extend([0; 3].map(|_| receiver.next()));
    }
    let deltas: Vec<_> =
        pushes.iter().flat_map(|push| push.points().values(ECC)).filter(|&delta| delta != 0.0).collect();
    assert_eq!(deltas, [3.0, 7.0, 2.0]);

    let [first, second] = [0, 1].map(|index| pushes[index].sum("amd.gpu.energy"));
    assert!(first.is_monotonic && first.aggregation_temporality() == AggregationTemporality::Delta);
    assert_eq!(pushes[0].points().value("amd.gpu.energy"), 0.0, "a lifetime's energy is no increase");
    assert_eq!(first.data_points[0].time_unix_nano, second.data_points[0].start_time_unix_nano);
    assert_eq!(pushes[1].points().value("amd.gpu.power_cap"), 750.0);
}

#[test]
fn semconv_uses_the_standard_names_where_there_are_some() {
    let (machine, receiver) =
        (Machine::with([Gpu::new(0, Model::Mi300x), Gpu::new(1, Model::Radeon)]), Receiver::start());
    machine.set(
        0,
        &[
            ("average_gfx_activity", 83),
            ("curr_socket_power", 612),
            ("temperature_hotspot", 71),
            ("temperature_hbm", 55),
        ],
    );
    machine.set(1, &[("current_fan_speed", 1500), ("voltage_gfx", 900)]);
    machine.put(0, "ras/umc_err_count", "ue: 1\nce: 20\nde: 3\n");
    let server = Server::start(&mut machine.pushing(&receiver.url, &["--otlp.names", "semconv"]));
    let push = receiver.next();
    push.points().expect(
        r#"hw.gpu.utilization{hw.id="0000:05:00.0",hw.gpu.task="general",hw.vendor="AMD",hw.serial_number="SIMULATED000"} 0.83
        hw.power{hw.id="0000:05:00.0",hw.type="gpu",hw.model="AMD Instinct MI300X OAM",hw.driver_version="6.16.13"} 612
        hw.gpu.memory.limit{hw.id="0000:05:00.0"} 206141652992
        hw.errors{hw.type="gpu",error.type="corrected",amd.gpu.block="umc"} 20
        hw.errors{error.type="uncorrected",amd.gpu.block="umc"} 1
        hw.temperature{hw.id="0000:05:00.0/temperature/junction",hw.parent="0000:05:00.0",hw.sensor_location="junction"} 71
        hw.temperature{hw.sensor_location="hbm_0"} 55
        hw.temperature.limit{hw.id="0000:05:00.0/temperature/junction",hw.limit_type="high.degraded"} 100
        hw.temperature.limit{hw.id="0000:05:00.0/temperature/junction",hw.limit_type="high.critical"} 110
        hw.voltage{hw.id="0000:15:00.0/voltage/gfx"} 0.9
        hw.fan.speed{hw.id="0000:15:00.0/fan"} 1500
        hw.fan.speed.limit{hw.limit_type="max"} 3400
        amd.gpu.power absent
        amd.gpu.busy_ratio{block="gfx"} absent
        amd.gpu.memory_used{device="0",pool="gtt"} 20971520
        amd.gpu.power_cap{device="0"} 750"#,
    );
    assert_eq!(push.points().labels("system.cpu.frequency", "cpu.logical_number"), ["#0", "#1"]);
    assert_eq!(["hw.energy", "hw.gpu.memory.usage"].map(|name| push.sum(name).is_monotonic), [true, false]);
    assert_eq!(push.points().0.len(), server.scrape().0.len(), "each series is sent once");
    assert!(push.body.resource_metrics[0].scope_metrics[0].schema_url.ends_with("/1.44.0"));
}

#[test]
fn thirty_thousand_series_arrive_whole_in_one_http_request_or_several_of_grpc() {
    let machine = Machine::of(Node { gpus: Vec::new(), sockets: 2, cores_per_socket: 7500 });
    for protocol in PROTOCOLS {
        let receiver = Receiver::start();
        let patient =
            ["--otlp.interval", "1h", "--collect.timeout", "1m", "--otlp.timeout", "1m", "--otlp.protocol", protocol];
        let _server = Server::start(&mut machine.pushing(&receiver.url, &patient));
        let (mut all, mut requests) = (Scrape(Default::default()), 0);
        while all.count("amd.exporter.otlp_pushes") == 0 {
            all.0.extend(receiver.next().points().0);
            requests += 1;
        }
        assert_eq!(["amd.cpu.info", "amd.cpu.frequency"].map(|name| all.labels(name, "cpu").len()), [15_000; 2]);
        assert_eq!(requests > 1, protocol == "grpc");
    }
}

#[test]
fn a_family_that_grows_later_is_not_folded_into_an_overflow_point() {
    let host = |cores_per_socket| Machine::of(Node { gpus: Vec::new(), sockets: 1, cores_per_socket });
    let (machine, larger, receiver) = (host(1), host(2500), Receiver::start());
    let _server = Server::start(&mut machine.pushing(&receiver.url, &[]));
    receiver.next();
    std::fs::rename(larger.root().join("proc/cpuinfo"), machine.root().join("proc/cpuinfo")).unwrap();
    machine.write("sys/devices/system/cpu/online", "0-2499\n");
    let mut all = Scrape(Default::default());
    for _ in 0..100 {
        all.0.extend(receiver.next().points().0);
        if all.count("amd.cpu.info") >= 2500 && all.labels("amd.cpu.info", "cpu").len() == 2500 {
            return assert_eq!(all.count(r#"amd.cpu.info{cpu=""}"#), 0);
        }
    }
    panic!("only {} CPUs arrived", all.count("amd.cpu.info"));
}

#[test]
fn the_resource_names_the_service_the_host_and_the_node() {
    let machine = Machine::with([]);
    let resource = |variables: &[(&str, &str)]| {
        let receiver = Receiver::start();
        let server =
            Server::start(machine.pushing(&receiver.url, &["--metrics", "none"]).envs(variables.iter().copied()));
        let resource = receiver.next().resource();
        let get = |key: &str| resource.get(key).map_or("-", String::as_str);
        assert_eq!(
            [get("host.cpu.vendor.id"), get("host.cpu.family"), get("host.cpu.model.id")],
            ["AuthenticAMD", "25", "97"]
        );
        let keys = ["service.name", "service.instance.id", "host.name", "k8s.node.name", "team"];
        (keys.map(get).join(" "), server.times_logged("may be the pod's name"))
    };
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let plain = format!("amd-exporter {0} {0} - -", host.trim());
    let in_pod = ("KUBERNETES_SERVICE_HOST", "127.0.0.1");
    assert_eq!(resource(&[]), (plain.clone(), 0));
    assert_eq!(resource(&[in_pod]), (plain, 1));
    assert_eq!(resource(&[in_pod, ("NODE_NAME", "n7")]), ("amd-exporter n7 n7 n7 -".into(), 0));
    let empty = ("OTEL_RESOURCE_ATTRIBUTES", "k8s.node.name=,host.name=,te%61m=x");
    assert_eq!(resource(&[("NODE_NAME", "n7"), empty]).0, "amd-exporter n7 n7 n7 x");
    let both =
        [("OTEL_RESOURCE_ATTRIBUTES", "k8s.node.name=n9,team=x"), ("AMD_EXPORTER_OTLP_RESOURCE_ATTRIBUTES", "team=y")];
    assert_eq!(resource(&both).0, "amd-exporter n9 n9 n9 y");
    let attributes = ("OTEL_RESOURCE_ATTRIBUTES", "k8s.node.name=n8, team=a%2Cb,service.name=weaker");
    assert_eq!(resource(&[in_pod, attributes, ("OTEL_SERVICE_NAME", "gpus")]), ("gpus n8 n8 n8 a,b".into(), 0));
}

#[test]
fn an_apus_memory_under_the_conventions_includes_what_it_takes_from_the_host() {
    let (machine, receiver) = (Machine::one(Model::Apu), Receiver::start());
    machine.put(0, "mem_info_vram_used", "1000");
    machine.put(0, "mem_info_gtt_used", "60000");
    let _server = Server::start(&mut machine.pushing(&receiver.url, &["--otlp.names", "semconv"]));
    receiver.next().points().expect("hw.gpu.memory.usage 61000\nhw.gpu.memory.limit 69256347648");
}
