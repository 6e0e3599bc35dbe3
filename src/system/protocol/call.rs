//! Requests that name the type of their reply, so that no caller checks for a wrong answer.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub trait Call {
    type Reply: Serialize + DeserializeOwned;
}

/// A reply on its way. Only the call says which type it has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Encoded(bytes::Bytes);

impl Encoded {
    pub fn reply_to<C: Call>(_: &C, reply: C::Reply) -> Self {
        let mut bytes = Vec::new();
        // No reply has a type that postcard cannot encode. Bytes that are cut short would fail at the caller.
        let _ = postcard::to_io(&reply, &mut bytes);
        Self(bytes.into())
    }

    pub fn decode<C: Call>(&self) -> postcard::Result<C::Reply> {
        postcard::from_bytes(&self.0)
    }
}

/// Declares a struct for each call, and an enum of them all, which is what is sent. It may include another set.
macro_rules! calls {
    (
        $(#[$set_doc:meta])* enum $set:ident $(includes $subset:ident)?;
        $($(#[$doc:meta])* $name:ident $({ $($field:ident: $type:ty),* })? -> $reply:ty;)*
    ) => {
        $(#[$set_doc])*
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        pub enum $set {
            $($name($name),)*
            $($subset($subset),)?
        }
        $(
            impl<C> From<C> for $set where $subset: From<C> {
                fn from(call: C) -> Self {
                    Self::$subset(call.into())
                }
            }
        )?
        $(
            calls!(@struct $(#[$doc])* $name $({ $($field: $type),* })?);

            impl $crate::system::protocol::call::Call for $name {
                type Reply = $reply;
            }

            impl From<$name> for $set {
                fn from(call: $name) -> Self {
                    Self::$name(call)
                }
            }
        )*
    };
    (@struct $(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        pub struct $name;
    };
    (@struct $(#[$doc:meta])* $name:ident { $($field:ident: $type:ty),* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        pub struct $name {
            $(pub $field: $type),*
        }
    };
}

pub(crate) use calls;
