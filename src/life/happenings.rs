//! What sound machines do. Each happening is the kernel's steps in their order, with the seconds that may lie between.

use super::{
    kernel::{Kind, State, Version},
    network::Function,
    world::{End, World},
};

struct Happening {
    name: &'static str,
    /// Against the others that the node can have.
    weight: u32,
    is_possible: fn(&World) -> bool,
    play: fn(&mut World) -> Result<(), End>,
}

#[rustfmt::skip]
const HAPPENINGS: &[Happening] = &[
    Happening { name: "reboot", weight: 3, is_possible: |_| true, play: reboot },
    Happening { name: "reboot with other bus numbers", weight: 1, is_possible: |_| true, play: renumber },
    Happening { name: "driver upgrade", weight: 2, is_possible: |_| true, play: upgrade },
    Happening { name: "restart of the exporter", weight: 3, is_possible: |_| true, play: restart_exporter },
    Happening { name: "program's page fault", weight: 3, is_possible: |_| true, play: page_fault },
    Happening { name: "change of memory partition", weight: 1, is_possible: is_server, play: change_memory_partition },
    Happening { name: "change of compute partition", weight: 2, is_possible: is_server, play: change_compute_partition },
    Happening { name: "resets between jobs", weight: 4, is_possible: is_server, play: resets_between_jobs },
    Happening { name: "GPU lent to a guest", weight: 1, is_possible: |world| is_server(world) && world.kernel.shows_log, play: lend_gpu },
    Happening { name: "bond", weight: 2, is_possible: is_server, play: bond },
    Happening { name: "pods borrow a card", weight: 3, is_possible: is_server, play: lend_interface },
    Happening { name: "GPU sleeps", weight: 8, is_possible: is_desktop, play: sleep },
    Happening { name: "suspend", weight: 6, is_possible: is_desktop, play: suspend },
];

fn is_server(world: &World) -> bool {
    world.kernel.kind == Kind::Server
}

fn is_desktop(world: &World) -> bool {
    world.kernel.kind == Kind::Desktop
}

/// Plays one at random.
pub fn choose(world: &mut World) -> Result<(), End> {
    let possible = HAPPENINGS.iter().filter(|happening| (happening.is_possible)(world));
    let lots: Vec<_> = possible.flat_map(|happening| vec![happening; happening.weight as usize]).collect();
    let happening = world.random.choice(lots).unwrap();
    world.begin(happening.name);
    (happening.play)(world)
}

pub fn first_boot(world: &mut World) -> Result<(), End> {
    world.begin("first boot");
    reboot(world)
}

fn reboot(world: &mut World) -> Result<(), End> {
    world.power_cycle();
    let functions: Vec<_> = world.kernel.gpus().filter(|_| is_server(world)).flat_map(Function::both_of).collect();
    for &function in &functions {
        world.kernel.find_function(function);
    }
    let has_network_first = world.random.bool();
    if has_network_first {
        start_network(world, &functions)?;
    }
    wait_for_driver(world)?;
    let resets_hive = is_server(world) && world.random.u8(..5) == 0;
    load_driver(world, resets_hive)?;
    if !has_network_first {
        start_network(world, &functions)?;
    }
    Ok(())
}

fn renumber(world: &mut World) -> Result<(), End> {
    world.stop_exporter();
    world.kernel.renumber_buses();
    reboot(world)?;
    world.kernel.has_new_numbers = false;
    Ok(())
}

/// An operator may have to build the driver first.
fn wait_for_driver(world: &mut World) -> Result<(), End> {
    let longest = if world.random.u8(..4) == 0 { 1200.0 } else { 20.0 };
    world.pass(1.0..longest)
}

fn start_network(world: &mut World, functions: &[Function]) -> Result<(), End> {
    world.pass(0.0..5.0)?;
    for &function in functions {
        world.kernel.probe_function(function);
    }
    world.pass(0.0..10.0)?;
    bring_up(world, functions)
}

fn bring_up(world: &mut World, functions: &[Function]) -> Result<(), End> {
    for &function in functions {
        world.kernel.switch_on(function);
    }
    world.hurry(1.0..15.0)?;
    for &function in functions {
        world.kernel.set_link(function, true);
    }
    Ok(())
}

/// A hive that resets as it starts does so within the probe of its last GPU. It refuses its tables until then, and logs
/// no success.
fn load_driver(world: &mut World, resets_hive: bool) -> Result<(), End> {
    world.kernel.set_module(Some("coming"));
    world.kernel.log_line("[drm] amdgpu kernel modesetting enabled.".into());
    for gpu in world.kernel.gpus() {
        probe(world, gpu, resets_hive)?;
    }
    world.kernel.set_module(Some("live"));
    Ok(())
}

fn probe(world: &mut World, gpu: usize, resets_hive: bool) -> Result<(), End> {
    world.kernel.bind(gpu, "amdgpu");
    world.kernel.log(gpu, "Fetched VBIOS from ROM");
    if world.has_recovery_off {
        world.kernel.log(gpu, "GPU recovery disabled.");
    }
    if resets_hive {
        world.kernel.log(gpu, "Pending hive reset.");
    }
    world.pass(1.0..15.0)?;
    world.kernel.log(gpu, "SMU is initialized successfully!");
    world.kernel.add_files(gpu);
    if resets_hive {
        world.kernel.refuse(gpu, State::AwaitingHive);
    }
    if resets_hive && gpu + 1 == world.kernel.cards.len() {
        world.pass(5.0..90.0)?;
        for gpu in world.kernel.gpus() {
            world.kernel.answer(gpu);
        }
        world.kernel.cards[gpu].state = State::Probing;
    }
    world.pass(0.0..0.5)?;
    world.kernel.end_probe(gpu);
    Ok(())
}

fn unload_driver(world: &mut World) -> Result<(), End> {
    world.kernel.set_module(Some("going"));
    for gpu in world.kernel.gpus() {
        let_go(world, gpu)?;
    }
    world.kernel.set_module(None);
    Ok(())
}

/// The driver core removes the links before it calls the driver, which logs only once it has unplugged the device.
fn let_go(world: &mut World, gpu: usize) -> Result<(), End> {
    world.kernel.unbind(gpu);
    world.hurry(0.0..0.3)?;
    world.kernel.log_letting_go(gpu);
    world.kernel.remove_files(gpu);
    world.pass(0.5..4.0)
}

fn upgrade(world: &mut World) -> Result<(), End> {
    unload_driver(world)?;
    wait_for_driver(world)?;
    load_driver(world, false)
}

fn change_memory_partition(world: &mut World) -> Result<(), End> {
    unload_driver(world)?;
    world.pass(0.0..5.0)?;
    load_driver(world, true)
}

fn change_compute_partition(world: &mut World) -> Result<(), End> {
    let gpu = world.any_gpu();
    let partitions = 1 << world.random.u8(..4);
    world.kernel.split(gpu, partitions);
    world.kernel.log_line("kfd kfd: amdgpu: added device 1002:74a1".into());
    world.pass(0.0..5.0)
}

fn restart_exporter(world: &mut World) -> Result<(), End> {
    world.restart_exporter();
    world.pass(0.0..120.0)
}

fn page_fault(world: &mut World) -> Result<(), End> {
    let gpu = world.any_gpu();
    world.kernel.log(gpu, "[gfxhub0] no-retry page fault (src_id:0 ring:24 vmid:3 pasid:32770)");
    world.kernel.log(gpu, " for process python3 pid 4711 thread python3 pid 4711)");
    world.pass(0.0..5.0)
}

fn resets_between_jobs(world: &mut World) -> Result<(), End> {
    for _ in 0..world.random.u8(1..=4) {
        reset_hive(world)?;
        world.pass(15.0..90.0)?;
    }
    Ok(())
}

/// Only the GPU that was asked logs the beginning.
fn reset_hive(world: &mut World) -> Result<(), End> {
    let first = world.any_gpu();
    let is_new = world.kernel.version == Version::Linux7_3;
    world.kernel.is_resetting = true;
    world.kernel.log(first, if is_new { "GPU reset begin!. Source:  5" } else { "GPU reset begin!" });
    world.pass(0.0..1.0)?;
    for gpu in world.kernel.gpus() {
        world.kernel.refuse(gpu, State::Resetting);
        world.kernel.log(gpu, "GPU mode1 reset");
    }
    world.pass(1.0..5.0)?;
    if is_new && world.random.u8(..4) == 0 {
        let gpu = world.any_gpu();
        world.kernel.log(gpu, "device lost from bus!");
    }
    // Without the log, nothing tells a long reset from a GPU that has stopped answering.
    let longest = if world.kernel.shows_log && world.random.u8(..5) == 0 { 200.0 } else { 30.0 };
    world.pass(3.0..longest)?;
    for gpu in world.kernel.gpus() {
        world.kernel.log(gpu, "GPU reset succeeded, trying to resume");
        world.kernel.log(gpu, "GPU reset(1) succeeded!");
    }
    world.pass(0.0..1.0)?;
    for gpu in world.kernel.gpus() {
        world.kernel.answer(gpu);
    }
    world.kernel.is_resetting = false;
    Ok(())
}

fn lend_gpu(world: &mut World) -> Result<(), End> {
    let gpu = world.any_gpu();
    let_go(world, gpu)?;
    world.kernel.bind(gpu, "vfio-pci");
    world.pass(60.0..7200.0)?;
    world.kernel.unbind(gpu);
    world.pass(0.0..5.0)?;
    probe(world, gpu, false)
}

/// Enslaving closes both interfaces. mlx5 then replaces both RDMA devices with one on the first function.
fn bond(world: &mut World) -> Result<(), End> {
    let functions = Function::both_of(world.any_gpu());
    if world.kernel.devices_of(functions[1]).is_empty() {
        return Ok(());
    }
    for function in functions {
        world.kernel.switch_off(function);
    }
    world.pass(0.0..1.0)?;
    for function in functions {
        world.kernel.remove_rdma_device(function, &function.device_name());
    }
    world.hurry(0.2..3.0)?;
    world.kernel.add_rdma_device(functions[0], &format!("mlx5_bond_{}", functions[0].gpu));
    bring_up(world, &functions)
}

fn lend_interface(world: &mut World) -> Result<(), End> {
    let function = Function { gpu: world.any_gpu(), number: 0 };
    for _ in 0..world.random.u8(1..=4) {
        world.kernel.move_interface(function, true);
        bring_up(world, &[function])?;
        world.pass(120.0..1800.0)?;
        world.kernel.move_interface(function, false);
        world.pass(1.0..300.0)?;
    }
    bring_up(world, &[function])
}

fn sleep(world: &mut World) -> Result<(), End> {
    let gpu = world.any_gpu();
    world.kernel.refuse(gpu, State::Asleep);
    world.kernel.put(gpu, "power/runtime_status", "suspended");
    world.pass(10.0..7200.0)?;
    world.kernel.put(gpu, "power/runtime_status", "resuming");
    wake(world, gpu)?;
    world.kernel.put(gpu, "power/runtime_status", "active");
    Ok(())
}

fn wake(world: &mut World, gpu: usize) -> Result<(), End> {
    world.kernel.cards[gpu].state = State::Waking;
    world.kernel.log(gpu, "PSP is resuming...");
    world.hurry(0.3..3.0)?;
    world.kernel.log(gpu, "SMU is resumed successfully!");
    world.kernel.answer(gpu);
    Ok(())
}

/// Programs are frozen throughout, the exporter among them.
fn suspend(world: &mut World) -> Result<(), End> {
    world.kernel.log_line("PM: suspend entry (deep)".into());
    for gpu in world.kernel.gpus() {
        world.kernel.refuse(gpu, State::Asleep);
    }
    world.suspend(60.0..50_000.0);
    for gpu in world.kernel.gpus() {
        world.kernel.log(gpu, "MODE1 reset");
        world.kernel.log(gpu, "SMU is resumed successfully!");
        world.kernel.answer(gpu);
    }
    world.kernel.log_line("PM: suspend exit".into());
    world.pass(0.0..5.0)
}
