//! Boxes cross the standard channels, and a Once guards a global.
// twin: the note is written before the message is sent
#[path = "../case.rs"]
mod case;
use case::*;
use std::sync::{mpsc, Arc, Once};

static ONCE: Once = Once::new();
static mut BASE: u64 = 0;

fn announce_note() {
    let (racy, note, (sender, receiver)) = (racy(), &Bare::new(), mpsc::channel());
    in_turn(
        move || {
            racy.then(|| sender.send(1));
            unsafe { *note.get() = 1 }; // first(note)
            (!racy).then(|| sender.send(1));
            std::mem::forget(sender); // dropping it would be a release too
        },
        move || {
            receiver.recv().unwrap();
            black_box(unsafe { *note.get() }); // second(note)
        },
    );
}

fn main() {
    announce_note();
    let (sender, receiver) = mpsc::channel();
    let (bounded_sender, bounded_receiver) = mpsc::sync_channel(4);
    let shared = Arc::new(vec![1u64; 8]);
    for _ in 0..2 {
        let (sender, shared) = (sender.clone(), shared.clone());
        std::thread::spawn(move || {
            ONCE.call_once(|| unsafe { BASE = 5 });
            (0..300).for_each(|i| sender.send(Box::new(i + shared[3] + unsafe { BASE })).unwrap());
        });
    }
    drop((sender, shared));
    std::thread::spawn(move || receiver.iter().for_each(|item| bounded_sender.send(item).unwrap()));
    println!("{}", bounded_receiver.iter().map(|item| *item).sum::<u64>());
}
