//! Two threads take turns under Rust's Condvar.
// twin: the ball is written before the turn is given
#[path = "../case.rs"]
mod case;
use case::*;
use std::sync::{Condvar, Mutex};

fn main() {
    let (racy, ball, turn, changed) = (racy(), Bare::new(), Mutex::new(0), Condvar::new());
    let wait = |side| drop(changed.wait_while(turn.lock().unwrap(), |turn| *turn != side));
    let give = |side| {
        *turn.lock().unwrap() = side;
        changed.notify_all();
    };
    together(
        || {
            for round in 0..100 {
                wait(0);
                racy.then(|| give(1));
                unsafe { *ball.get() = round }; // first(ball)
                (!racy).then(|| give(1));
            }
        },
        || {
            for _ in 0..100 {
                wait(1);
                black_box(unsafe { *ball.get() }); // second(ball)
                give(0);
            }
        },
    );
}
