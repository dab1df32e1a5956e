//! An inlined method inside a module.
mod shapes {
    pub struct Square(pub usize);

    impl Square {
        #[inline(always)]
        pub fn store(&self, place: &mut usize) {
            unsafe { std::ptr::write_volatile(place, self.0 * self.0) }
        }
    }

    #[inline(never)]
    pub fn measure(side: usize) {
        Square(side).store(&mut 0);
    }
}

fn main() {
    shapes::measure(std::env::args().count());
}
