//! The system's allocator, without its aligned allocations.
//!
//! Each git object that is read or written takes a large, aligned, short-lived buffer. glibc trims
//! such a block, so once freed it is too small for the next, and 10,000 tasks leave a gigabyte of
//! holes. Allocators with a heap for each thread avoid that, but take a megabyte for each agent.

use std::alloc::{GlobalAlloc, Layout, System};

/// For a program to name as its `#[global_allocator]`.
pub struct Heap;

/// What `malloc` gives unasked.
const USUAL: usize = align_of::<u128>();

/// The plain block within which a specially aligned one is placed.
fn around(layout: Layout) -> Option<Layout> {
    let size = layout.size().checked_add(layout.align())?;
    Layout::from_size_align(size, USUAL).ok().filter(|_| layout.align() > USUAL)
}

#[expect(unsafe_code, reason = "an allocator cannot be written without it")]
// SAFETY: each block goes back to `System` with the address and layout that it came with.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the gap is between `USUAL` and the alignment, so the block fits after it, and its length before it.
        unsafe {
            let Some(outer) = around(layout) else { return System.alloc(layout) };
            let start = System.alloc(outer);
            if start.is_null() {
                return start;
            }
            let gap = layout.align() - start.addr() % layout.align();
            start.add(gap).cast::<usize>().sub(1).write(gap);
            start.add(gap)
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the zeroes go into the block that was just given.
        unsafe {
            // The system knows which pages are zero already, and leaves them untouched.
            if layout.align() <= USUAL {
                return System.alloc_zeroed(layout);
            }
            let block = self.alloc(layout);
            if !block.is_null() {
                block.write_bytes(0, layout.size());
            }
            block
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: `alloc` wrote the gap's length there.
        unsafe {
            match around(layout) {
                Some(outer) => System.dealloc(block.sub(block.cast::<usize>().sub(1).read()), outer),
                None => System.dealloc(block, layout),
            }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller vouches for the new size, and both blocks hold the bytes that are copied.
        unsafe {
            if layout.align() <= USUAL {
                return System.realloc(block, layout, size);
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}

#[cfg(test)]
mod tests {
    #[global_allocator]
    static HEAP: super::Heap = super::Heap;

    #[test]
    fn aligned_values_stay_aligned_and_whole_as_they_move() {
        #[repr(align(256))]
        struct Aligned(usize);
        let mut values = Vec::new();
        for number in 0..1000 {
            values.push(Aligned(number));
            assert!(values.as_ptr().is_aligned());
        }
        values.truncate(10);
        values.shrink_to_fit();
        assert!(values.iter().map(|it| it.0).eq(0..10));
    }
}
