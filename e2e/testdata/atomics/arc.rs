//! The last owner of an Arc drops what the others have used.
// twin: the first owner is done before it lets go
#[path = "../case.rs"]
mod case;
use case::*;
use std::sync::Arc;

static VALUE: Bare = Bare::new();
struct Owned;

impl Drop for Owned {
    fn drop(&mut self) {
        black_box(unsafe { *VALUE.get() }); // second(value)
    }
}

fn main() {
    let (racy, last) = (racy(), Arc::new(Owned));
    let mut first = Some(last.clone());
    in_turn(
        move || {
            racy.then(|| first.take());
            unsafe { *VALUE.get() = 1 }; // first(value)
            drop(first);
        },
        move || drop(last),
    );
    let owners: Vec<_> = (0..500).map(|i| Arc::new(vec![i; 4])).collect();
    let watchers: Vec<_> = owners.iter().map(Arc::downgrade).collect();
    together(
        || owners.into_iter().for_each(|owner| assert_eq!(owner[0], owner[3])),
        || watchers.into_iter().filter_map(|watcher| watcher.upgrade()).for_each(|owner| assert_eq!(owner[1], owner[2])),
    );
}
