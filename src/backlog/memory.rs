//! The messages that are in memory: blocks in order, with gaps where messages are only on disk.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::block::Block;

/// Fresh pages cost more than Base64, so buffers are kept for as long as the load needs them.
const KEEP_SPARES_FOR: Duration = Duration::from_secs(5);

/// What a request looks like, as far as the backlog has to know.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// The most that comes before the array.
    pub headroom: usize,
    pub max_array_bytes: usize,
}

pub struct Memory {
    pub layout: Layout,
    blocks: VecDeque<Block>,
    bytes: usize,
    /// Each with the time when it was last in use.
    spares: Vec<(Vec<u8>, Instant)>,
}

impl Memory {
    pub fn new(layout: Layout) -> Self {
        Self { layout, blocks: VecDeque::new(), bytes: 0, spares: Vec::new() }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[cfg(test)]
    pub fn spares(&self) -> usize {
        self.spares.len()
    }

    /// Adds a message that is not in memory yet. One that is over the request limit, as a spooled
    /// one can be, gets a block of its own.
    pub fn insert(
        &mut self,
        number: u64,
        len: usize,
        fetched: Instant,
        write: impl FnOnce(&mut [u8]),
    ) {
        let Layout { headroom, max_array_bytes } = self.layout;
        let mut index = self.index_of(number);
        let continues = |block: &Block| block.end() == number && block.fits(len, max_array_bytes);
        if index > 0 && continues(&self.blocks[index - 1]) {
            index -= 1;
        } else {
            // Reserved pages cost nothing until they are used.
            let fresh = || Vec::with_capacity(headroom + max_array_bytes);
            let buffer = self.spares.pop().map_or_else(fresh, |(spare, _)| spare);
            self.blocks.insert(index, Block::new(number, buffer, headroom));
        }
        self.blocks[index].push(len, fetched, write);
        self.bytes += ",".len() + len;
    }

    /// The block that holds `number`, and all later ones.
    pub fn blocks_from(&self, number: u64) -> impl Iterator<Item = &Block> {
        self.blocks.range(self.index_of(number)..)
    }

    pub fn block(&self, number: u64) -> Option<&Block> {
        self.blocks_from(number).next().filter(|block| block.first <= number)
    }

    pub fn block_mut(&mut self, number: u64) -> Option<&mut Block> {
        let index = self.index_of(number);
        self.blocks.get_mut(index).filter(|block| block.first <= number)
    }

    /// Lets go of the blocks that end at or before `number`.
    pub fn release_before(&mut self, number: u64, now: Instant) {
        self.spares.retain(|(_, used)| now < *used + KEEP_SPARES_FOR);
        while self.index_of(number) > 0 {
            self.remove(0, now);
        }
    }

    /// Lets go of the newest block that lies wholly within `numbers`, if there is one.
    pub fn evict(&mut self, numbers: Range<u64>, now: Instant) -> bool {
        let newest = self.index_of(numbers.end).checked_sub(1);
        let newest = newest.filter(|index| self.blocks[*index].first >= numbers.start);
        newest.inspect(|index| self.remove(*index, now)).is_some()
    }

    fn remove(&mut self, index: usize, now: Instant) {
        let block = self.blocks.remove(index).expect("the index is that of a block");
        self.bytes -= block.bytes();
        if let Some(mut buffer) = block.into_buffer() {
            if let Some(newest) = self.blocks.back_mut() {
                buffer = newest.swap_into_longer(buffer);
            }
            self.spares.push((buffer, now));
        }
    }

    /// Of the first block that ends after `number`.
    fn index_of(&self, number: u64) -> usize {
        self.blocks.partition_point(|block| block.end() <= number)
    }
}
