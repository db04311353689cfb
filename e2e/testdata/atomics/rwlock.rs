//! Rust's RwLock.
// twin: the value is written before the guard is dropped
#[path = "../case.rs"]
mod case;
use case::*;
use std::{sync::RwLock};

fn main() {
    let (racy, value, list) = (racy(), Bare::new(), RwLock::new(vec![0]));
    in_turn(
        || {
            let mut guard = list.write().ok();
            racy.then(|| guard.take());
            unsafe { *value.get() = 1 }; // first(value)
        },
        || {
            let _guard = list.read();
            black_box(unsafe { *value.get() }); // second(value)
        },
    );
    let work = || {
        for i in 0..500 {
            list.write().unwrap().push(i);
            assert!(list.read().unwrap().last() < Some(&500));
        }
    };
    together(work, work);
}
