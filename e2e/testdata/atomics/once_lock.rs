//! Arrivals, late or at once, at a OnceLock and a LazyLock.
// twin: the value is written only by its initialiser
#[path = "../case.rs"]
mod case;
use case::*;
use std::hint::black_box;
use std::sync::{LazyLock, OnceLock};

static SETTING: OnceLock<Box<Bare>> = OnceLock::new();
static TABLE: LazyLock<Vec<u64>> = LazyLock::new(|| (0..1000).collect());

fn setting() -> &'static Bare {
    SETTING.get_or_init(|| Box::new(Bare::new()))
}

fn main() {
    let racy = racy();
    in_turn(
        || {
            let place = setting().get();
            if racy {
                unsafe { *place = 1 }; // first(value)
            }
        },
        || {
            black_box(unsafe { *setting().get() }); // second(value)
        },
    );
    let look = || assert_eq!(TABLE[999], 999);
    together(look, look);
}
