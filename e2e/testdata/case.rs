//! Helpers for the cases in Rust. See case.h.
#![allow(dead_code)]
use std::cell::UnsafeCell;

pub fn racy() -> bool {
    std::env::args().nth(2).as_deref() == Some("racy")
}

/// Makes the compiler compute a value and forget what it is. Debian's rustc lacks std::hint::black_box.
pub fn black_box<T>(mut value: T) -> T {
    unsafe { std::arch::asm!("/* {} */", in(reg) &mut value) };
    value
}

/// A variable that the compiler lets threads share, with no protection.
pub struct Bare(pub UnsafeCell<u64>);
unsafe impl Sync for Bare {}

impl Bare {
    pub const fn new() -> Bare {
        Bare(UnsafeCell::new(0))
    }

    pub fn get(&self) -> *mut u64 {
        black_box(self.0.get())
    }
}

/// Forces a schedule, by system calls that no detector takes for synchronisation.
#[derive(Clone, Copy)]
pub struct Baton([i32; 2]);

const READ: usize = 0;
const WRITE: usize = 1;
const PIPE: usize = 22;

fn raw_syscall(number: usize, a: usize, b: usize, c: usize) {
    unsafe { std::arch::asm!("syscall", inout("rax") number => _, in("rdi") a, in("rsi") b, in("rdx") c, out("rcx") _, out("r11") _) };
}

impl Baton {
    pub fn new() -> Baton {
        let mut ends = [0; 2];
        raw_syscall(PIPE, ends.as_mut_ptr() as usize, 0, 0);
        Baton(ends)
    }

    pub fn pass(self) {
        raw_syscall(WRITE, self.0[1] as usize, [0u8].as_ptr() as usize, 1);
    }

    pub fn take(self) {
        raw_syscall(READ, self.0[0] as usize, [0u8].as_mut_ptr() as usize, 1);
    }
}

pub fn together(first: impl FnOnce() + Send, second: impl FnOnce() + Send) {
    std::thread::scope(|scope| {
        scope.spawn(first);
        scope.spawn(second);
    });
}

/// Runs one function and then the other, on threads that overlap and that nothing orders.
pub fn in_turn(first: impl FnOnce() + Send, second: impl FnOnce() + Send) {
    let (first_done, second_done) = (Baton::new(), Baton::new());
    together(
        move || {
            first();
            first_done.pass();
            second_done.take();
        },
        move || {
            first_done.take();
            second();
            second_done.pass();
        },
    );
}
