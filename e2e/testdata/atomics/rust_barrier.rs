//! Rust's Barrier, between the phases of a stencil.
// twin: a wait separates the writes from the reads
#[path = "../case.rs"]
mod case;
use case::*;
use std::{sync::Barrier};

fn main() {
    let (racy, cells, barrier) = (racy(), [Bare::new(), Bare::new()], Barrier::new(2));
    let work = |side: usize| {
        for round in 0..50 {
            unsafe { *cells[side].get() = round }; // first(cell)
            if !racy {
                barrier.wait();
            }
            black_box(unsafe { *cells[1 - side].get() }); // second(cell)
            barrier.wait();
        }
    };
    together(|| work(0), || work(1));
}
