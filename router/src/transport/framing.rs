//! The bytes around events in Apollo's multipart protocol and in GraphQL over SSE.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    Multipart,
    Sse,
}

impl Framing {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Multipart => "multipart/mixed;boundary=\"graphql\";subscriptionSpec=1.0",
            Self::Sse => "text/event-stream; charset=utf-8",
        }
    }

    /// The start of the body. Some proxies hold the headers back until there is one.
    pub fn opening(self) -> &'static str {
        match self {
            Self::Multipart => {
                "\r\n--graphql\r\ncontent-type: application/json\r\n\r\n{}\r\n--graphql"
            }
            Self::Sse => self.keep_alive(),
        }
    }

    pub fn keep_alive(self) -> &'static str {
        match self {
            Self::Multipart => "\r\ncontent-type: application/json\r\n\r\n{}\r\n--graphql",
            Self::Sse => ":\n\n",
        }
    }

    pub fn before_event(self) -> &'static str {
        match self {
            Self::Multipart => "\r\ncontent-type: application/json\r\n\r\n{\"payload\":",
            Self::Sse => "event: next\ndata: ",
        }
    }

    /// Clients release a part only when they see the delimiter after it, so it goes out at once.
    pub fn after_event(self) -> &'static str {
        match self {
            Self::Multipart => "}\r\n--graphql",
            Self::Sse => "\n\n",
        }
    }

    /// The end of the body, after one last result if there is one.
    pub fn closing(self, last_result: Option<&str>) -> String {
        let last = last_result.map(|json| [self.before_event(), json, self.after_event()].concat());
        let end = match self {
            Self::Multipart => "--\r\n",
            Self::Sse => "event: complete\ndata:\n\n",
        };
        last.unwrap_or_default() + end
    }
}
