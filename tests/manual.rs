//! The manual's commands, as written, on the demo's node. The test has its own network and /run, and needs `prometheus`.

mod support;

use std::{collections::BTreeSet, env, fs, process::Command};

use support::{
    BINARY, Run, Server, State, eventually, exporter, get,
    manual::{Block, Terminal, blocks, pages, text_of},
    service::{Service, query},
};

const EXPORTER: &str = "127.0.0.1:9450";
const PROMETHEUS: &str = "127.0.0.1:9090";

/// Runs `test` again in new namespaces, since the manual uses the default port and /run. True inside them.
fn is_in_own_namespaces(test: &str) -> bool {
    if env::var_os("IN_OWN_NAMESPACES").is_some() {
        return true;
    }
    let set_up = r#"ip link set lo up && mount -t tmpfs tmpfs /run && exec "$@""#;
    let mut unshare = Command::new("unshare");
    unshare.args(["--map-root-user", "--net", "--mount", "sh", "-c", set_up, "-"]).env("IN_OWN_NAMESPACES", "1");
    let run = Run::of(unshare.arg(env::current_exe().unwrap()).args(["--exact", test]));
    assert!(run.succeeded().contains("1 passed"), "{}", run.output);
    false
}

/// The files of a demo, which last as long as its server.
fn node(demo: &str) -> (Server, String) {
    let server = Server::start(&mut exporter(&[demo]));
    let folder = server.log().split_once("folder=").unwrap().1.split_whitespace().next().unwrap().to_owned();
    (server, folder)
}

/// Its `amd-exporter` reads the node at `root`.
fn terminal(root: &str, state: &State) -> Terminal {
    let terminal = Terminal::new();
    let folder = state.folder().display();
    // The demo has a sick GPU, for which `check` and `doctor` exit with 1. A server is stopped after a while.
    terminal.stand_in(
        "amd-exporter",
        &format!(
            r#"export STATE_DIRECTORY={folder}
            [[ $* = *--demo* ]] || export AMD_EXPORTER_PATH_ROOTFS={root}
            case ${{1:--}} in
            check | doctor) {BINARY} "$@" || [ $? = 1 ] ;;
            -*) exec timeout --preserve-status 5 {BINARY} "$@" ;;
            *) exec {BINARY} "$@" ;;
            esac"#
        ),
    );
    terminal
}

fn own_blocks(page: &str) -> Vec<Block> {
    blocks(page).into_iter().filter(|block| block.suite.is_empty() && block.script().is_some()).collect()
}

#[test]
fn the_reference_pages_commands_succeed_and_print_what_is_shown() {
    if !is_in_own_namespaces("the_reference_pages_commands_succeed_and_print_what_is_shown") {
        return;
    }
    let (_demo, root) = node("--demo");
    // The demo has no array job.
    let jobs = format!("{root}/run/amd-exporter/jobs");
    fs::create_dir_all(&jobs).unwrap();
    fs::write(format!("{jobs}/4"), "SLURM_JOB_ID=4\nSLURM_JOB_GPUS=7\nSLURM_ARRAY_JOB_ID=3\nSLURM_ARRAY_TASK_ID=1")
        .unwrap();

    let scraping = blocks("docs/configuration.md").into_iter().find(|block| block.text.starts_with("scrape_configs"));
    let folder = tempfile::TempDir::new().unwrap();
    fs::write(
        folder.path().join("prometheus.yml"),
        format!("global: {{scrape_interval: 1s}}\n{}", scraping.unwrap().text),
    )
    .unwrap();
    let mut prometheus = Command::new("prometheus");
    let _prometheus = Service::start(
        prometheus
            .args([
                "--config.file=prometheus.yml",
                "--storage.tsdb.path=data",
                &format!("--web.listen-address={PROMETHEUS}"),
            ])
            .current_dir(folder.path()),
        PROMETHEUS,
    );

    for page in pages().iter().filter(|page| page.starts_with("docs/") && *page != "docs/start/one-machine.md") {
        let (blocks, state) = (own_blocks(page), State::new());
        if blocks.is_empty() {
            continue;
        }
        let mut server = exporter(&["--path.rootfs", &root, "--web.listen-address", EXPORTER, &state.flag()]);
        let (_server, terminal) = (Service::start(&mut server, EXPORTER), terminal(&root, &state));
        eventually("it is ready", || {
            get(&format!("http://{EXPORTER}/-/ready"), &[]).ok().filter(|reply| reply.status == 200)
        });
        eventually("a job is stored", || {
            query(PROMETHEUS, "max_over_time(amd_gpu_workload_held_seconds_total[1h]) > 0").pop()
        });
        println!("{page}");
        blocks.iter().for_each(|block| terminal.follow(block));
    }
}

#[test]
fn the_readme_and_the_walk_through_for_one_machine_end_in_a_page() {
    if !is_in_own_namespaces("the_readme_and_the_walk_through_for_one_machine_end_in_a_page") {
        return;
    }
    let ((_demo, root), state) = (node("--demo=apu"), State::new());
    let terminal = terminal(&root, &state);
    // .ci/run has built, tested and installed the program already.
    terminal.stand_in(
        "cargo",
        &format!(
            r#"case $* in
            test | "install --locked --path .") ;;
            "run --release") exec {0} --log.level info ;;
            "run --release -- "*) exec {0} "${{@:4}}" ;;
            *) exit 1 ;;
            esac"#,
            terminal.program("amd-exporter").display()
        ),
    );
    own_blocks("README.md").iter().for_each(|block| terminal.follow(block));

    let steps = Vec::from_iter(own_blocks("docs/start/one-machine.md").iter().filter_map(Block::script));
    let open_the_page = "curl -sf --noproxy '*' --retry 20 --retry-all-errors --retry-delay 1 http://localhost:9450\n";
    let run = Run::of(&mut terminal.command(&steps.join(open_the_page)));
    for part in ["Shared (GTT)", "The GPU is fit for work", "OK: ", "ok       gpu"] {
        assert!(run.succeeded().contains(part), "{part} is not in {}", run.output);
    }
}

#[test]
fn every_other_block_is_run_by_the_suite_that_it_names() {
    for page in pages() {
        for block in blocks(&page).iter().filter(|block| !block.suite.is_empty()) {
            let runs_page = |file| text_of(file).contains(&page);
            let is_run = match block.suite.as_str() {
                "cluster" => runs_page("tests/cluster/walk_through.rs"),
                "collector" => runs_page("tests/collector.rs"),
                "slurm" => runs_page("tests/slurm.rs"),
                "ci" => block.text.lines().all(|line| text_of(".ci/run").contains(line)),
                // tests/ship/all fails if it has missed one.
                suite => suite == "ship",
            };
            assert!(is_run, "no test runs this block of {page}:\n{}", block.text);
        }
    }
}

#[test]
fn commands_within_sentences_have_only_real_flags_and_targets() {
    let (manifest, ci, mut seen) = (text_of("Cargo.toml"), text_of(".ci/run"), BTreeSet::new());
    for page in pages() {
        let prose = String::from_iter(text_of(&page).split("```").step_by(2));
        seen.extend(prose.split('`').skip(1).step_by(2).map(str::to_owned));
    }
    let mut checked = 0;
    for span in &seen {
        let words = Vec::from_iter(span.split_whitespace());
        if let ["cargo", "test" | "bench", kind @ ("--test" | "--bench"), name, ..] = words[..] {
            assert!(
                manifest.contains(&format!("name = \"{name}\"")) && (kind == "--bench" || ci.contains(name)),
                "{span}"
            );
        } else if let Some(program) = words
            .iter()
            .rposition(|word| *word == "amd-exporter")
            .filter(|&at| at == 0 || ["sudo", "--", "amd-exporter"].contains(&words[at - 1]))
        {
            // Placeholders are in capitals, and end the part that can be checked.
            let arguments = words[program + 1..]
                .iter()
                .take_while(|word| !word.starts_with(|first: char| "[>|".contains(first) || first.is_uppercase()));
            let mut arguments = Vec::from_iter(arguments.copied());
            arguments.extend(
                arguments
                    .last()
                    .is_some_and(|last| last.starts_with("--") && words.last() != Some(last))
                    .then_some("1"),
            );
            assert!(Run::of(exporter(&arguments).arg("--help")).status.success(), "{span}");
            checked += 1;
        }
    }
    assert!(checked > 10);
}
