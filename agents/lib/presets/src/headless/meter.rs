//! Reading a turn's progress and tokens from what its CLI prints and records. It does no I/O.

use std::collections::HashMap;

use serde_json::Value;

use crate::Cli;

/// What a CLI has said of its turn so far. No figure ever falls, and what is unknown is skipped.
#[derive(Clone, Debug)]
pub struct Meter {
    cli: Cli,
    /// Tokens in and out by reply, since one reply is reported several times.
    replies: HashMap<String, [u64; 2]>,
    /// The reply that Claude Code is streaming.
    streaming: String,
    /// The tokens of all replies.
    counted: u64,
    /// The CLI's own total, which comes late.
    total: u64,
    micros: Option<u64>,
    step: String,
    words: String,
    signed_out: bool,
    failed: bool,
}

impl Meter {
    /// For a turn of `cli` that has yet to begin.
    pub fn new(cli: Cli) -> Self {
        Self {
            cli,
            replies: HashMap::new(),
            streaming: String::new(),
            counted: 0,
            total: 0,
            micros: None,
            step: String::new(),
            words: String::new(),
            signed_out: false,
            failed: false,
        }
    }

    /// Takes a line of its standard output, and returns what a person would want to read of it.
    pub fn output(&mut self, line: &[u8]) -> String {
        let Ok(record @ Value::Object(_)) = serde_json::from_slice(line) else {
            return String::from_utf8_lossy(line).into();
        };
        match self.cli {
            Cli::Claude => self.claude(&record),
            Cli::Codex => self.codex(&record),
            Cli::Gemini => self.gemini(&record),
        }
    }

    /// Takes a line of a file in [`Cli::journals`]. Give each line once.
    pub fn journal(&mut self, line: &[u8]) {
        if self.cli == Cli::Gemini {
            // Its records are indented, a field to a line.
            let count = line.strip_prefix(b"    \"total_token_count\": ").unwrap_or_default();
            let count = String::from_utf8_lossy(count).trim_end().trim_end_matches(',').parse();
            self.counted = self.counted.saturating_add(count.unwrap_or(0));
            return;
        }
        let Ok(record) = serde_json::from_slice::<Value>(line) else { return };
        let payload = &record["payload"];
        match text(&record["type"]) {
            "assistant" => self.claude_reply(&record["message"]["id"], &record["message"]["usage"]),
            "cost-state" => self.claude_total(&record["modelUsage"], &record["totalCostUSD"]),
            "token_usage_record" => {
                self.reply(text(&payload["response_id"]), [sum(&payload["usage"], IN_AND_OUT), 0]);
            }
            "event_msg" => self.at_least(sum(&payload["info"]["total_token_usage"], IN_AND_OUT)),
            _ => {}
        }
    }

    /// Takes the status that it exited with.
    pub fn exited(&mut self, code: i32) {
        /// Gemini CLI's own code for it, and HTTP's 401 cut to a byte.
        const SIGNED_OUT: [i32; 2] = [41, 401 % 256];
        self.signed_out |= self.cli == Cli::Gemini && SIGNED_OUT.contains(&code);
    }

    /// Every token in and out, cached ones too.
    pub fn tokens(&self) -> u64 {
        self.counted.max(self.total)
    }

    /// The cost in millionths of a dollar, once the CLI has given one.
    pub fn micros(&self) -> Option<u64> {
        self.micros
    }

    /// The last tool call.
    pub fn step(&self) -> &str {
        &self.step
    }

    /// The model's last words, or the error that ended the turn.
    pub fn last_words(&self) -> &str {
        &self.words
    }

    /// Whether the provider turned its last request away for want of a sign-in.
    pub fn needs_sign_in(&self) -> bool {
        self.signed_out
    }

    /// Whether the CLI says that the turn failed.
    pub fn failed(&self) -> bool {
        self.failed
    }

    fn claude(&mut self, record: &Value) -> String {
        self.signed_out |= record["error"] == "authentication_failed";
        let (event, message) = (&record["event"], &record["message"]);
        match text(&record["type"]) {
            "stream_event" if event["type"] == "message_start" => {
                (self.signed_out, self.streaming) = (false, text(&event["message"]["id"]).into());
                self.claude_reply(&event["message"]["id"], &event["message"]["usage"]);
            }
            "stream_event" if event["type"] == "message_delta" => {
                let id = record.get("api_message_id").cloned();
                self.claude_reply(&id.unwrap_or(self.streaming.as_str().into()), &event["usage"]);
            }
            "assistant" => {
                self.claude_reply(&message["id"], &message["usage"]);
                let block = |block: &Value| match text(&block["type"]) {
                    "text" => self.say(text(&block["text"])),
                    "tool_use" => self.call(text(&block["name"]), &block["input"]),
                    _ => String::new(),
                };
                return items(&message["content"]).map(block).collect();
            }
            "user" => return items(&message["content"]).map(|b| result(&b["content"])).collect(),
            "system" if record["subtype"] == "api_retry" => {
                return format!("retrying: {}\n", text(&record["error"]));
            }
            "result" => {
                self.claude_total(&record["modelUsage"], &record["total_cost_usd"]);
                self.failed = record["is_error"] == true;
                let words = record["result"].as_str().unwrap_or(text(&record["subtype"]));
                if words != self.words {
                    return self.say(words);
                }
            }
            _ => {}
        }
        String::new()
    }

    fn codex(&mut self, record: &Value) -> String {
        let item = &record["item"];
        match (text(&record["type"]), text(&item["type"])) {
            ("item.started", "command_execution") => self.call("shell", item),
            ("item.completed", "command_execution") => result(&item["aggregated_output"]),
            ("item.completed", "agent_message") => self.say(text(&item["text"])),
            ("item.completed", "file_change") => self.call("edit", &item["changes"][0]),
            ("item.completed", tool @ ("mcp_tool_call" | "web_search")) => self.call(tool, item),
            ("turn.completed", _) => {
                self.at_least(sum(&record["usage"], IN_AND_OUT));
                String::new()
            }
            ("error", _) => format!("{}\n", text(&record["message"])),
            ("turn.failed", _) => {
                self.fail(&record["error"], &["401 Unauthorized", "API_KEY", "sign in again"])
            }
            _ => String::new(),
        }
    }

    fn gemini(&mut self, record: &Value) -> String {
        match text(&record["type"]) {
            "message" if record["role"] == "assistant" => {
                self.words.push_str(text(&record["content"]));
                text(&record["content"]).into()
            }
            "tool_use" => {
                let gap = if std::mem::take(&mut self.words).is_empty() { "" } else { "\n" };
                format!("{gap}{}", self.call(text(&record["tool_name"]), &record["parameters"]))
            }
            "tool_result" => result(&record["output"]),
            "error" => format!("{}\n", text(&record["message"])),
            "result" => {
                self.at_least(sum(&record["stats"], &["total_tokens"]));
                match record["status"] == "error" {
                    true => self.fail(&record["error"], &["API key not valid", "API key expired"]),
                    false => "\n".into(),
                }
            }
            _ => String::new(),
        }
    }

    fn claude_reply(&mut self, id: &Value, usage: &Value) {
        let input = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
        self.reply(text(id), [sum(usage, &input), sum(usage, &["output_tokens"])]);
    }

    fn claude_total(&mut self, models: &Value, dollars: &Value) {
        let all =
            ["inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"];
        let models = models.as_object().into_iter().flat_map(|models| models.values());
        self.at_least(models.map(|model| sum(model, &all)).fold(0, u64::saturating_add));
        self.micros = self.micros.max(dollars.as_f64().map(|sum| (sum * 1e6).round() as u64));
    }

    fn reply(&mut self, id: &str, tokens: [u64; 2]) {
        let known = self.replies.entry(id.into()).or_default();
        for (known, now) in known.iter_mut().zip(tokens) {
            self.counted = self.counted.saturating_add(now.saturating_sub(*known));
            *known = now.max(*known);
        }
    }

    fn at_least(&mut self, total: u64) {
        self.total = self.total.max(total);
    }

    fn say(&mut self, words: &str) -> String {
        self.words = words.into();
        format!("{words}\n")
    }

    fn call(&mut self, tool: &str, input: &Value) -> String {
        let telling = ["command", "file_path", "path", "pattern", "query", "url", "tool"];
        let what = telling.iter().find_map(|key| input[key].as_str()).unwrap_or_default();
        self.step = format!("{tool} {what}").trim_end().into();
        format!("> {}\n", self.step)
    }

    fn fail(&mut self, error: &Value, sign_in_marks: &[&str]) -> String {
        let message = text(&error["message"]);
        self.failed = true;
        self.signed_out = sign_in_marks.iter().any(|mark| message.contains(mark));
        self.say(message)
    }
}

/// Codex counts cached and reasoning tokens within these.
const IN_AND_OUT: &[&str] = &["input_tokens", "output_tokens"];

/// A tool's result, set in from the margin.
fn result(content: &Value) -> String {
    let texts = content.as_str().into_iter().chain(items(content).map(|part| text(&part["text"])));
    texts.flat_map(str::lines).map(|line| format!("  {line}\n")).collect()
}

fn sum(record: &Value, keys: &[&str]) -> u64 {
    keys.iter().filter_map(|key| record[key].as_u64()).fold(0, u64::saturating_add)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests;
