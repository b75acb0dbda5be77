//! What a call learnt of its dependency.

/// What a call's end says about its dependency's load. Only an adaptive pool acts on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// The dependency did the work, well or badly, and the call's duration shows how busy it is.
    #[default]
    Normal,
    /// The dependency refused for load, as with a 429.
    Overloaded,
    /// The call's duration says nothing, as after a cache hit or a malformed request.
    Ignore,
}
