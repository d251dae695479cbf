//! Checks that what is to be signed is a commit or a tag in the user's name.

use jail_spec::forge::MAX_SIGNED_BYTES;
use jail_spec::text::printable;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PayloadRefusal {
    #[error("only a commit or a tag of up to 1 MiB is signed")]
    NotAnObject,
    #[error("it isn't in the name of {}, whom your own git config names", printable(.0))]
    OtherName(String),
}

/// Returns a few words on the object, for the log.
pub fn describe(payload: &[u8], identity: &str) -> Result<String, PayloadRefusal> {
    let text = String::from_utf8_lossy(payload);
    let (head, message) = text.split_once("\n\n").ok_or(PayloadRefusal::NotAnObject)?;
    if payload.len() > MAX_SIGNED_BYTES || payload.contains(&0) {
        return Err(PayloadRefusal::NotAnObject);
    }
    let mut fields: Vec<(&str, &str)> = Vec::new();
    for line in head.split('\n') {
        match line.split_once(' ') {
            // Only an embedded tag runs on over several lines.
            Some(("", _)) if fields.last().is_some_and(|(name, _)| *name == "mergetag") => {}
            field => fields.push(field.ok_or(PayloadRefusal::NotAnObject)?),
        }
    }
    let is_id =
        |id: &str| [40, 64].contains(&id.len()) && id.bytes().all(|it| it.is_ascii_hexdigit());
    let parents =
        fields.iter().skip(1).take_while(|(name, id)| *name == "parent" && is_id(id)).count();
    let is_optional =
        |(name, _): &(&str, &str)| ["encoding", "mergetag", "change-id"].contains(name);
    let (what, person) = match (fields[0], &fields[1 + parents..]) {
        (("tree", tree), [("author", _), ("committer", person), rest @ ..])
            if is_id(tree) && rest.iter().all(is_optional) =>
        {
            (format!("a commit of the tree {tree}"), person)
        }
        (("object", id), [("type", _), ("tag", name), ("tagger", person)])
            if is_id(id) && parents == 0 =>
        {
            (format!("the tag {name} of {id}"), person)
        }
        _ => return Err(PayloadRefusal::NotAnObject),
    };
    let is_time = |time: &str| {
        time.starts_with(' ') && time.chars().all(|c| c.is_ascii_digit() || " +-".contains(c))
    };
    if !person.strip_prefix(identity).is_some_and(is_time) {
        return Err(PayloadRefusal::OtherName(identity.into()));
    }
    let subject: String = message.lines().next().unwrap_or_default().chars().take(80).collect();
    Ok(printable(format!("{what}: {subject}")))
}
