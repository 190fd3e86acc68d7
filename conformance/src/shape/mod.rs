//! A description of a JSON document, from which both its check and its JSON Schema are made.
//!
//! A decoder's types could not serve: decoding forgives exactly what is checked here, such as an
//! empty field that should have been left out, a repeated key or a time with trailing zeros.

mod check;
mod schema;

use hivebus_protocol::Time;
use serde_json::Value;

pub(crate) use self::check::Strictness;

/// A whole request, response or envelope.
pub(crate) struct Document {
    pub shape: &'static Shape,
    pub form: Form,
}

/// Whether values have yet to be tidied.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    /// As a server accepts them: times in any zone, labels with spaces around them.
    Input,
    /// As they are written: times in UTC and in their shortest form, labels trimmed.
    Output,
}

/// An object.
pub(crate) struct Shape {
    about: &'static str,
    base: Option<&'static Shape>,
    fields: &'static [Field],
    rules: &'static [Rule],
    open: bool,
}

pub(crate) struct Field {
    name: &'static str,
    kind: Kind,
    presence: Presence,
}

#[derive(Clone, Copy, PartialEq)]
enum Presence {
    Always,
    UnlessEmpty,
    Never,
}

/// What a field holds.
pub(crate) enum Kind {
    /// Any value at all.
    Any,
    Bool,
    True,
    Integer,
    /// An integer from this number up to 2^64 - 1.
    AtLeast(u64),
    /// An integer from 1. A running server may count from anywhere.
    Sequence,
    /// Any string.
    Text,
    /// A string that is not blank.
    Name,
    /// A string that the server trims.
    Label,
    /// Labels that are neither blank nor repeated.
    Labels,
    OneOf(&'static [&'static str]),
    /// This prefix, then 16 bytes in base64url.
    Token(&'static str),
    /// An Ed25519 public key.
    Key,
    /// An Ed25519 signature.
    Signature,
    /// A time that is in UTC on output.
    Instant,
    /// An instant without a fraction.
    Seconds,
    /// A time that keeps its zone.
    Zoned,
    List(&'static Kind),
    Object(&'static Shape),
    /// `null` stands for an empty one.
    OrNull(&'static Kind),
}

/// A demand that spans fields. It is tried only on an object whose fields are all sound.
pub(crate) struct Rule(pub &'static str, pub fn(&Value) -> bool);

/// A field that is written even when it is empty.
pub(crate) const fn always(name: &'static str, kind: Kind) -> Field {
    Field { name, kind, presence: Presence::Always }
}

/// A field that is left out when it would be `""`, `0`, `null` or `[]`.
pub(crate) const fn opt(name: &'static str, kind: Kind) -> Field {
    Field { name, kind, presence: Presence::UnlessEmpty }
}

/// A field that must not be there, whatever it holds.
pub(crate) const fn never(name: &'static str) -> Field {
    Field { name, kind: Kind::Any, presence: Presence::Never }
}

impl Shape {
    pub const fn new(about: &'static str, fields: &'static [Field]) -> Self {
        Self { about, base: None, fields, rules: &[], open: false }
    }

    /// Takes over the rules of `base`, and those of its fields that are not described again.
    pub const fn extending(self, base: &'static Self) -> Self {
        Self { base: Some(base), ..self }
    }

    pub const fn with_rules(self, rules: &'static [Rule]) -> Self {
        Self { rules, ..self }
    }

    /// Allows fields that are not described.
    pub const fn open(self) -> Self {
        Self { open: true, ..self }
    }

    pub const fn input(&'static self) -> Document {
        Document { shape: self, form: Form::Input }
    }

    pub const fn output(&'static self) -> Document {
        Document { shape: self, form: Form::Output }
    }

    /// Removes the fields that are not described, at every depth.
    pub fn prune(&self, object: &mut Value) {
        let (Some(members), fields) = (object.as_object_mut(), self.all_fields()) else { return };
        members.retain(|name, value| {
            let field = fields.iter().find(|field| field.name == name);
            field.map(|field| field.kind.prune(value)).is_some()
        });
    }

    fn all_fields(&self) -> Vec<&Field> {
        let mut fields = self.base.map(Self::all_fields).unwrap_or_default();
        fields.retain(|field| self.fields.iter().all(|own| own.name != field.name));
        fields.extend(self.fields);
        fields
    }

    fn all_rules(&self) -> Vec<&Rule> {
        let mut rules = self.base.map(Self::all_rules).unwrap_or_default();
        rules.extend(self.rules);
        rules
    }
}

impl Kind {
    fn prune(&self, value: &mut Value) {
        match (self, value) {
            (Self::Object(shape), value) => shape.prune(value),
            (Self::OrNull(kind), value) => kind.prune(value),
            (Self::List(kind), Value::Array(items)) => {
                items.iter_mut().for_each(|it| kind.prune(it))
            }
            _ => {}
        }
    }
}

/// The string in `value`, or `""` for a field that was left out.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The time in `value`, or the zero time for a field that was left out.
pub(crate) fn time(value: &Value) -> Time {
    text(value).parse().unwrap_or_default()
}

/// The items in `value`, or none for a field that was left out.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
