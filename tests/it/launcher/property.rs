//! The made-up command lines of `compile_property`, through the launcher.

use super::Machine;
use crate::compile_property::{Compiler, GCC, HIPCC, NVCC, checks};
use crate::support::note;

fn holds_for(compiler: &Compiler, count: u64) {
    let machine = Machine::new();
    let (checks, count) = checks(compiler, count);
    let parts = [
        crate::hip::HEADER,
        include_str!("../../data/compile/property.sh"),
        include_str!("../../data/compile/property-launcher.sh"),
        &checks,
    ];
    machine.0.write("script", parts.concat());
    machine.run("", "bash script ~");
    let breaches = machine.0.read("breaches");
    assert!(breaches.is_empty(), "{breaches}");

    // Some commands are rightly refused or run whole, but enough must put the rules to the test.
    let [linked, hits] = ["linked", "hits"].map(|it| machine.0.read(it).lines().count() as u64);
    let counts = format!("{count} cases, {linked} linked, {hits} from the cache");
    assert!(
        2 * linked > count && hits > 0,
        "{counts}\n{}",
        machine.0.read("refused")
    );
    note(&counts);
}

#[test]
fn of_gcc() {
    holds_for(&GCC, 20);
}

#[test]
fn of_nvcc() {
    holds_for(&NVCC, 3);
}

#[test]
fn of_hipcc() {
    holds_for(&HIPCC, 6);
}
