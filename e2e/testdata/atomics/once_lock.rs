//! Arrivals, late or at once, at values that a Once guards.
// twin: the value is written only by its initialiser
#[path = "../case.rs"]
mod case;
use case::*;
use std::cell::UnsafeCell;
use std::sync::Once;

/// As OnceLock, which Debian's rustc lacks.
struct Lazy<T>(Once, UnsafeCell<Option<T>>);
unsafe impl<T: Send + Sync> Sync for Lazy<T> {}

impl<T> Lazy<T> {
    fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        self.0.call_once(|| unsafe { *self.1.get() = Some(make()) });
        unsafe { (*self.1.get()).as_ref().unwrap() }
    }
}

static SETTING: Lazy<Box<Bare>> = Lazy(Once::new(), UnsafeCell::new(None));
static TABLE: Lazy<Vec<u64>> = Lazy(Once::new(), UnsafeCell::new(None));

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
    let look = || assert_eq!(TABLE.get_or_init(|| (0..1000).collect())[999], 999);
    together(look, look);
}
