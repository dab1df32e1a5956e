// Much code from few lines: the standard library's generics, inlined many calls deep.
use std::collections::{BTreeMap, BinaryHeap, HashMap};
use std::fmt::Debug;
use std::hash::Hash;
use std::str::FromStr;

fn tally<Item: Clone + Debug + FromStr + Hash + Ord>(text: &str) {
    let mut items: Vec<Item> = text.split(' ').filter_map(|word| word.parse().ok()).collect();
    let mut hashed = HashMap::new();
    let mut ordered = BTreeMap::new();
    for item in &items {
        *hashed.entry(item.clone()).or_insert(0) += 1;
        ordered.insert(item.clone(), hashed.len());
    }
    items.sort_by_key(|item| hashed[item]);
    ordered.retain(|_, count| *count > 1);
    items.sort_unstable();
    let heap: BinaryHeap<_> = items.into_iter().collect();
    println!("{:?} {:?}", ordered, heap.into_sorted_vec());
}

fn main() {
    let text = std::env::args().collect::<String>();
    tally::<String>(&text);
    tally::<u64>(&text);
    tally::<i16>(&text);
    tally::<char>(&text);
}
