//! A thread parks until a flag is raised.
// twin: the message is written before the flag is raised
#[path = "../case.rs"]
mod case;
use case::*;
use std::sync::atomic::{AtomicBool, Ordering::*};
use std::{thread};

fn main() {
    let (racy, message, ready, waiter) = (racy(), Bare::new(), AtomicBool::new(false), thread::current());
    let read = Baton::new();
    let tell = || {
        ready.store(true, Release);
        waiter.unpark();
    };
    thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(std::time::Duration::from_millis(3));
            racy.then(tell);
            unsafe { *message.get() = 1 }; // first(message)
            (!racy).then(tell);
            // The end of a scoped thread unparks the waiter too.
            read.take();
        });
        while !ready.load(Acquire) {
            thread::park();
        }
        black_box(unsafe { *message.get() }); // second(message)
        read.pass();
    });
}
