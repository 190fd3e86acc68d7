//! A filled home whose files are damaged, and the backups that bring it back.

mod backups;
mod database;
mod files;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rusqlite::Connection;

use crate::world::World;

const DATABASE: &str = ".hivebus/bus.db";
const PAGE: u64 = 4096;

/// What is done to a file.
type Harm = fn(&Path);

fn open(path: &Path) -> File {
    File::options().write(true).open(path).unwrap()
}

fn cut_to(path: &Path, bytes: u64) {
    open(path).set_len(bytes).unwrap();
}

fn size(path: &Path) -> u64 {
    path.metadata().unwrap().len()
}

fn overwrite(path: &Path, at: u64, bytes: &[u8]) {
    open(path).write_all_at(bytes, at).unwrap();
}

/// Flips a bit in every place where the file holds `text`.
fn flip(path: &Path, text: &str) {
    let bytes = std::fs::read(path).unwrap();
    let places = bytes.windows(text.len()).zip(0..).filter(|(found, _)| *found == text.as_bytes());
    assert!(places.map(|(found, at)| overwrite(path, at, &[found[0] ^ 1])).count() > 0);
}

/// Zeroes a page in the middle of this table or index.
fn zero_page(path: &Path, name: &str) {
    let root = "SELECT rootpage FROM sqlite_schema WHERE name = ?";
    let root = Connection::open(path).unwrap().query_row(root, [name], |row| row.get(0));
    let (mut number, bytes): (u64, _) = (root.unwrap(), std::fs::read(path).unwrap());
    loop {
        let page = &bytes[((number - 1) * PAGE) as usize..];
        let read = |at: usize, width: usize| {
            page[at..][..width].iter().fold(0_usize, |n, &b| n * 256 + usize::from(b))
        };
        // In SQLite's format these are inner pages, whose cells each start with a child's number.
        if ![2, 5].contains(&page[0]) {
            return overwrite(path, (number - 1) * PAGE, &[0; PAGE as usize]);
        }
        let middle_cell = read(12 + read(3, 2) / 2 * 2, 2);
        number = read(middle_cell, 4) as u64;
    }
}

/// The bytes of the database and of its write-ahead log. No file counts as an empty one.
fn contents(world: &World) -> [Vec<u8>; 2] {
    ["", "-wal"]
        .map(|end| std::fs::read(world.path(&format!("{DATABASE}{end}"))).unwrap_or_default())
}
