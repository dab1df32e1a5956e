//! Names the addresses on standard input with blazesym, and prints as name_addresses.c does.
use blazesym::symbolize::source::{Elf, Source};
use blazesym::symbolize::{CodeInfo, Input, Symbolizer};
use std::error::Error;
use std::io::{self, BufRead, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;

fn print(out: &mut impl Write, name: &str, place: Option<&CodeInfo>) -> io::Result<()> {
    write!(out, "{name} at ")?;
    if let Some(place) = place {
        if let Some(folder) = &place.dir {
            out.write_all(folder.as_os_str().as_bytes())?;
            out.write_all(b"/")?;
        }
        out.write_all(place.file.as_bytes())?;
        write!(out, ":{}", place.line.unwrap_or(0))?;
    }
    writeln!(out)
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args()
        .nth(1)
        .ok_or("usage: blazesym-names FILE")?;
    let source = Source::Elf(Elf::new(path));
    let symbolizer = Symbolizer::builder().enable_auto_reload(false).build();
    let mut out = BufWriter::new(io::stdout().lock());
    for line in io::stdin().lock().lines() {
        let address = u64::from_str_radix(line?.trim_start_matches("0x"), 16)?;
        let found = symbolizer.symbolize_single(&source, Input::VirtOffset(address))?;
        if let Some(symbol) = found.as_sym() {
            print(&mut out, &symbol.name, symbol.code_info.as_deref())?;
            for call in symbol.inlined.iter() {
                print(&mut out, &call.name, call.code_info.as_ref())?;
            }
        }
    }
    Ok(out.flush()?)
}
