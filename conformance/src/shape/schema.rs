//! Writes a description as JSON Schema, draft 2020-12.

use serde_json::{Map, Value, json};

use super::{Document, Field, Form, Kind, Presence, Shape};

impl Document {
    /// A schema that stands alone. Rules that span fields are given in words, under `$comment`.
    pub fn schema(&self, title: &str) -> Value {
        let mut schema = self.form.object(self.shape);
        schema["$schema"] = "https://json-schema.org/draft/2020-12/schema".into();
        schema["title"] = title.into();
        schema
    }
}

impl Form {
    fn object(self, shape: &Shape) -> Value {
        let fields = shape.all_fields();
        let required = fields.iter().filter(|field| field.presence == Presence::Always);
        let properties = fields.iter().map(|field| (field.name.into(), self.field(field)));
        let mut schema = json!({
            "type": "object",
            "description": shape.about,
            "properties": properties.collect::<Map<_, _>>(),
            "required": required.map(|field| field.name).collect::<Vec<_>>(),
            "additionalProperties": shape.open,
        });
        let rules: Vec<_> = shape.all_rules().iter().map(|rule| rule.0).collect();
        if !rules.is_empty() {
            schema["$comment"] = format!("Also: {}.", rules.join("; ")).into();
        }
        schema
    }

    fn field(self, field: &Field) -> Value {
        if field.presence == Presence::Never {
            return false.into();
        }
        let mut schema = self.kind(&field.kind);
        if field.presence == Presence::UnlessEmpty {
            match schema["type"].as_str() {
                Some("string") => schema["minLength"] = 1.into(),
                Some("array") => schema["minItems"] = 1.into(),
                Some("integer") => schema["not"] = json!({"const": 0}),
                _ => {}
            }
        }
        schema
    }

    fn kind(self, kind: &Kind) -> Value {
        let matching = |pattern: &str| json!({"type": "string", "pattern": pattern});
        let (label, padding) = match self {
            Self::Input => (r"\S", r"\s*"),
            Self::Output => (r"^\S([\s\S]*\S)?$", ""),
        };
        match kind {
            Kind::Any => true.into(),
            Kind::OrNull(kind) => json!({"anyOf": [{"type": "null"}, self.kind(kind)]}),
            Kind::Bool => json!({"type": "boolean"}),
            Kind::True => json!({"const": true}),
            Kind::Integer => json!({"type": "integer"}),
            Kind::AtLeast(least) => json!({"type": "integer", "minimum": least}),
            Kind::Sequence => self.kind(&Kind::AtLeast(1)),
            Kind::Label if self == Self::Output => matching(label),
            Kind::Text | Kind::Label => json!({"type": "string"}),
            Kind::Name => matching(r"\S"),
            Kind::Labels => json!({"type": "array", "items": matching(label), "uniqueItems": true}),
            Kind::OneOf(choices) => json!({"type": "string", "enum": choices}),
            Kind::Token(prefix) => matching(&format!("^{prefix}[A-Za-z0-9_-]{{21}}[AQgw]$")),
            Kind::Key => matching(&format!("^{padding}[A-Za-z0-9+/]{{43}}={padding}$")),
            Kind::Signature => matching("^[A-Za-z0-9+/]{86}==$"),
            Kind::Instant | Kind::Seconds | Kind::Zoned => self.time(kind),
            Kind::List(kind) => json!({"type": "array", "items": self.kind(kind)}),
            Kind::Object(shape) => self.object(shape),
        }
    }

    fn time(self, kind: &Kind) -> Value {
        const SHORTEST: &str = r"(\.[0-9]{0,8}[1-9])?";
        const ANY_ZONE: &str = "(Z|[+-][0-9]{2}:[0-9]{2})";
        let (hour, fraction, zone) = match (self, kind) {
            (Self::Input, _) => ("{1,2}", "([.,][0-9]+)?", ANY_ZONE),
            (Self::Output, Kind::Seconds) => ("{2}", "", "Z"),
            (Self::Output, Kind::Instant) => ("{2}", SHORTEST, "Z"),
            (Self::Output, _) => ("{2}", SHORTEST, ANY_ZONE),
        };
        let date = "[0-9]{4}-[0-9]{2}-[0-9]{2}";
        let pattern = format!("^{date}T[0-9]{hour}:[0-5][0-9]:[0-5][0-9]{fraction}{zone}$");
        json!({"type": "string", "format": "date-time", "pattern": pattern})
    }
}
