//! Scoped threads share a vector under the standard Mutex.
// twin: the value is written before the guard is dropped
#[path = "../case.rs"]
mod case;
use case::*;
use std::sync::Mutex;

fn main() {
    let shared = Mutex::new(Vec::new());
    let (racy, value) = (racy(), Bare::new());
    in_turn(
        || {
            let mut guard = shared.lock().ok();
            racy.then(|| guard.take());
            unsafe { *value.get() = 1 }; // first(value)
        },
        || {
            let _guard = shared.lock();
            black_box(unsafe { *value.get() }); // second(value)
        },
    );
    let push = || (0..2000u32).for_each(|i| shared.lock().unwrap().push(i));
    std::thread::scope(|scope| {
        for thread in [scope.spawn(push), scope.spawn(push), scope.spawn(push)] {
            thread.join().unwrap();
        }
    });
    println!("{}", shared.lock().unwrap().iter().sum::<u32>());
}
