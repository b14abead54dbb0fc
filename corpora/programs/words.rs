//! Generics, closures, traits and shadowing, in a program that counts words.

use std::collections::BTreeMap;
use std::fmt::Debug;

trait Weigh {
    fn weigh(&self, scale: u64) -> u64;
}

impl Weigh for String {
    #[inline(never)]
    fn weigh(&self, scale: u64) -> u64 {
        let letters = self.bytes().filter(|byte| byte.is_ascii_alphabetic()).count();
        let letters = letters as u64;
        letters * scale
    }
}

impl Weigh for usize {
    #[inline(never)]
    fn weigh(&self, scale: u64) -> u64 {
        let ones = u64::from(self.count_ones());
        ones + scale
    }
}

struct Tally<K> {
    counts: BTreeMap<K, u64>,
}

impl<K: Ord + Weigh + Debug> Tally<K> {
    #[inline(never)]
    fn add(&mut self, key: K, scale: u64) {
        let weight = key.weigh(scale);
        let count = self.counts.entry(key).or_insert(0);
        *count += weight;
    }

    #[inline(never)]
    fn report(&self, least: u64) {
        let mut heavy: Vec<_> = self.counts.iter().filter(|entry| *entry.1 >= least).collect();
        heavy.sort_by_key(|entry| std::cmp::Reverse(*entry.1));
        for (rank, (key, count)) in heavy.into_iter().enumerate() {
            println!("{rank} {key:?} {count}");
        }
    }
}

fn main() {
    let (mut words, mut lengths) = (Tally { counts: BTreeMap::new() }, Tally { counts: BTreeMap::new() });
    for (position, word) in std::env::args().enumerate() {
        let scale = position as u64 + 1;
        lengths.add(word.len(), scale);
        words.add(word, scale);
    }
    words.report(2);
    lengths.report(1);
}
