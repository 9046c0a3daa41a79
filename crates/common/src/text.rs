//! Reading text files.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::FileError;

/// The UTF-8 text of a file, without a byte-order mark. A file that is blank or longer than
/// `max_bytes` is an error.
pub fn read_text(path: &Path, max_bytes: u64) -> Result<String, FileError> {
    let failed = FileError::reading(path);
    let too_long =
        || FileError::invalid(path, format!("the file is longer than the limit of {max_bytes} bytes"));
    let file = File::open(path).map_err(failed)?;
    if file.metadata().map_err(failed)?.len() > max_bytes {
        return Err(too_long());
    }
    // A pipe has no length to ask for.
    let mut bytes = Vec::new();
    if file.take(max_bytes.saturating_add(1)).read_to_end(&mut bytes).map_err(failed)? as u64 > max_bytes {
        return Err(too_long());
    }
    let mut text = String::from_utf8(bytes)
        .map_err(|error| FileError::invalid(path, format!("the file is not UTF-8 text ({error})")))?;
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    if text.trim_start().is_empty() {
        return Err(FileError::invalid(path, "the file is empty"));
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Result<String, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        read_text(file.path(), 8).map_err(|error| error.to_string())
    }

    #[test]
    fn a_byte_order_mark_is_dropped() {
        assert_eq!(read(b"\xEF\xBB\xBFab\r\n").unwrap(), "ab\r\n");
    }

    #[test]
    fn blank_binary_and_long_files_are_refused() {
        assert!(read(b" \n").unwrap_err().contains("empty"));
        assert!(read(b"\xFF\xFEa\0").unwrap_err().contains("not UTF-8"));
        assert!(read(b"123456789").unwrap_err().contains("limit of 8 bytes"));
    }
}
