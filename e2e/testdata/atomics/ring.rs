//! A ring with one producer and one consumer, made of Rust's atomics.
// twin: a slot is filled before the head moves past it
#[path = "../case.rs"]
mod case;
use case::*;
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicUsize, Ordering::*};

struct Ring {
    head: AtomicUsize,
    tail: AtomicUsize,
    slots: UnsafeCell<[usize; 8]>,
}
unsafe impl Sync for Ring {}

fn main() {
    let ring = &Ring { head: AtomicUsize::new(0), tail: AtomicUsize::new(0), slots: UnsafeCell::new([0; 8]) };
    let (racy, mut sum) = (racy(), 0);
    std::thread::scope(|scope| {
        scope.spawn(move || {
            for i in 0..1000 {
                while i - ring.tail.load(Acquire) == 8 {
                    std::thread::yield_now();
                }
                if racy {
                    ring.head.store(i + 1, Release);
                }
                unsafe { (*ring.slots.get())[i % 8] = i }; // first(slot)
                if !racy {
                    ring.head.store(i + 1, Release);
                }
            }
        });
        for i in 0..1000 {
            while ring.head.load(Acquire) == i {
                std::thread::yield_now();
            }
            sum += unsafe { (*ring.slots.get())[i % 8] }; // second(slot)
            ring.tail.store(i + 1, Release);
        }
    });
    assert!(racy || sum == 499500);
}
