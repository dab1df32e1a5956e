// Collections, formatting, a thread, and a panic that is caught.
use std::collections::{BTreeMap, HashMap};

#[inline(never)]
fn descend(depth: usize, trail: &mut Vec<String>) -> usize {
    let name = format!("{:>6.2} {:?}", depth as f64 / 3.0, Some(depth));
    trail.push(name.clone());
    let numbers = vec![1, 2, 3];
    numbers[depth] + descend(depth + 1, trail) + name.len()
}

fn main() {
    std::panic::set_hook(Box::new(|_| {}));
    let caught = std::panic::catch_unwind(|| descend(std::env::args().count(), &mut Vec::new()));
    let words = std::thread::spawn(|| {
        let mut counts = HashMap::new();
        for word in "the stack of the thread of the test".split(' ') {
            *counts.entry(word.to_uppercase()).or_insert(0) += 1;
        }
        counts.into_iter().collect::<BTreeMap<_, _>>()
    });
    assert!(caught.is_err() && words.join().unwrap()["THE"] == 3);
}
