//! The species table as an SQLite database.

use std::io::Read;
use std::path::Path;

use quadriga_common::{FileError, OutputFile};
use rusqlite::{Connection, OpenFlags, params};

use crate::{Error, Result, SpeciesTable};

const META: &str = "__SPECIES_REPORTER_META";

/// Writes the table or, without one, only checks that it could be. Other tables of an existing database are kept.
pub(super) fn individuals(path: &Path, name: &str, table: Option<&SpeciesTable>) -> Result<()> {
    if name.contains('\0')
        || name.eq_ignore_ascii_case(META)
        || name.to_ascii_lowercase().starts_with("sqlite_")
    {
        return Err(Error::invalid("reporters", format!("{name:?} cannot be the name of a table")));
    }
    let mut start = vec![];
    if path.is_file() {
        std::fs::File::open(path)
            .and_then(|file| file.take(16).read_to_end(&mut start))
            .map_err(FileError::reading(path))?;
    }
    if !start.is_empty() && start != b"SQLite format 3\0" {
        return Err(Error::input(path, "it exists and is not an SQLite database"));
    }
    if !start.is_empty() && holds_other_columns(path, name).map_err(|error| Error::input(path, error))? {
        return Err(Error::input(
            path,
            format!("its table {name:?} holds something else than species, so it is not replaced"),
        ));
    }
    let Some(table) = table else { return Ok(()) };
    if !start.is_empty() {
        // One transaction leaves it as it was, or with the whole new table.
        return fill(path, name, table, "").map_err(|error| Error::output(path, error));
    }
    let file = OutputFile::create(path)?;
    fill(file.staging_path(), name, table, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;")
        .map_err(|error| Error::output(path, error))?;
    // SQLite would apply the journal of a database that has been deleted to this one.
    for suffix in ["-journal", "-wal"] {
        let mut journal = path.as_os_str().to_owned();
        journal.push(suffix);
        let _ = std::fs::remove_file(journal);
    }
    Ok(file.finish()?)
}

fn holds_other_columns(path: &Path, name: &str) -> rusqlite::Result<bool> {
    let connection =
        Connection::open_with_flags(Path::new(".").join(path), OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    let columns: Option<String> =
        connection
            .query_row("SELECT group_concat(name) FROM pragma_table_info(?)", [name], |row| row.get(0))?;
    Ok(columns.is_some_and(|columns| columns != "id,x,y,i,parent,species"))
}

fn fill(path: &Path, name: &str, table: &SpeciesTable, settings: &str) -> rusqlite::Result<()> {
    let mut connection =
        Connection::open_with_flags(Path::new(".").join(path), OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.execute_batch(settings)?;
    let (transaction, name) = (connection.transaction()?, format!("\"{}\"", name.replace('"', "\"\"")));
    transaction.execute_batch(&format!(
        "DROP TABLE IF EXISTS {name};
         CREATE TABLE {name} (id INTEGER PRIMARY KEY NOT NULL, x INTEGER NOT NULL, y INTEGER NOT NULL, i INTEGER NOT NULL, parent INTEGER, species TEXT);
         CREATE TABLE IF NOT EXISTS {META} (key TEXT PRIMARY KEY NOT NULL, value TEXT NOT NULL);"
    ))?;
    let hex = |name: [u8; 24]| {
        let [a, b, c] = bytemuck::cast::<_, [[u8; 8]; 3]>(name).map(u64::from_be_bytes);
        format!("{a:016x}{b:016x}{c:016x}")
    };
    let names: Vec<_> = super::names(table).into_iter().map(|name| name.map(hex)).collect();
    let mut insert = transaction.prepare(&format!("INSERT INTO {name} VALUES (?, ?, ?, ?, ?, ?)"))?;
    for (&(id, slot, species), parent) in table.individuals().iter().zip(super::parents(table)) {
        let parent = (parent != id).then_some(parent as i64);
        insert.execute(params![
            id as i64,
            slot.x as i32,
            slot.y as i32,
            slot.i as i32,
            parent,
            names[species as usize]
        ])?;
    }
    drop(insert);
    transaction.commit()
}
