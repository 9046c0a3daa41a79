//! RON as rustcoalescence reads it, and errors that name the key.

use std::borrow::Cow;

use ron::extensions::Extensions;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// The most brackets that are open at once. No key needs a tenth of them.
const DEEPEST: usize = 100;
/// The most characters of the parser's message, which quotes what it found.
const LONGEST_MESSAGE: usize = 600;

pub(super) fn dialect() -> ron::Options {
    ron::Options::default().with_default_extension(
        Extensions::IMPLICIT_SOME | Extensions::UNWRAP_NEWTYPES | Extensions::UNWRAP_VARIANT_NEWTYPES,
    )
}

/// What to do instead of using a variant of rustcoalescence's that is not here.
fn advice(variant: &str, within: Option<&str>) -> Option<&'static str> {
    Some(match (variant, within) {
        ("Sponge" | "State" | "StateElseSponge", _) => "use Seed or Entropy",
        ("Bincode", _) => "use List",
        ("FixUp" | "Restart", _) => "use Resume",
        ("Tree", _) => "the library returns the tree as a Genealogy",
        ("Resume", Some("OutputMode")) => {
            "use Create; a run resumed from its checkpoint writes the whole table"
        }
        _ => return None,
    })
}

pub(super) fn explain(error: &ron::Error) -> String {
    match error {
        ron::Error::NoSuchEnumVariant { found, outer, .. }
            if let Some(advice) = advice(found, outer.as_deref()) =>
        {
            format!("{found} is not supported: {advice}")
        }
        ron::Error::SuggestRawIdentifier(_) | ron::Error::ExpectedIdentifier => {
            "expected a name: fields are named, as in (x: 0, y: 0), and so are choices, as in Seed(1)"
                .to_owned()
        }
        ron::Error::Eof => "the text is cut off".to_owned(),
        ron::Error::ExceededRecursionLimit => "its brackets are nested deeper than any key needs".to_owned(),
        ron::Error::InvalidEscape(_) => format!("{error}; in a path, write / or \\\\ for a backslash"),
        error => error.to_string().chars().take(LONGEST_MESSAGE).collect(),
    }
}

/// The parser has a limit of its own, but may read to the end of the text at each level on its way there.
fn check_depth(text: &str) -> Result<()> {
    let deeper = |depth: usize, byte| match byte {
        b'(' | b'[' | b'{' => (depth < DEEPEST).then_some(depth + 1),
        b')' | b']' | b'}' => Some(depth.saturating_sub(1)),
        _ => Some(depth),
    };
    let too_deep =
        || Error::invalid("configuration", format!("its brackets are nested more than {DEEPEST} deep"));
    text.bytes().try_fold(0, deeper).map(drop).ok_or_else(too_deep)
}

pub(crate) fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    let text = text.trim_start_matches('\u{feff}');
    check_depth(text)?;
    // Only a line feed ends a comment.
    let has_bare_return = text.split('\r').skip(1).any(|rest| !rest.starts_with('\n'));
    let text: Cow<str> =
        if has_bare_return { text.replace("\r\n", "\n").replace('\r', "\n").into() } else { text.into() };
    let located = |key: &str, error: ron::error::SpannedError| {
        let (at, key) = (
            error.span.start,
            if key == "." || key == "?" { "configuration" } else { key.trim_end_matches(".?") },
        );
        Error::invalid(
            &format!("{key:.LONGEST_MESSAGE$}"),
            format!("{} (line {}, column {})", explain(&error.code), at.line, at.col),
        )
    };
    let mut reader =
        ron::Deserializer::from_str_with_options(&text, &dialect()).map_err(|error| located(".", error))?;
    match serde_path_to_error::deserialize(&mut reader) {
        Ok(value) => reader.end().map(|()| value).map_err(|error| located(".", reader.span_error(error))),
        Err(error) => Err(located(&error.path().to_string(), reader.span_error(error.into_inner()))),
    }
}

pub(crate) fn print(value: &impl Serialize) -> Result<String> {
    let style = ron::ser::PrettyConfig::new().struct_names(true).depth_limit(3);
    dialect().to_string_pretty(value, style).map_err(|error| Error::invalid("configuration", error))
}
