/// The kind of a node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Operator {
    /// As the node spells it: usually empty for ONNX's own.
    pub domain: String,
    /// Such as `MatMul`.
    pub name: String,
}

impl Operator {
    /// Whether ONNX or ONNX Runtime has it built in. Any other runs the code of a library, or Python.
    pub fn is_built_in(&self) -> bool {
        const DOMAINS: [&str; 7] = [
            "",
            "ai.onnx",
            "ai.onnx.ml",
            "ai.onnx.preview.training",
            "com.microsoft",
            "com.microsoft.nchwc",
            "com.ms.internal.nhwc",
        ];
        DOMAINS.contains(&&*self.domain) && !self.is_known_to_call_out()
    }

    /// A runtime prefers its own operator to a function of the same name, so defining one does not replace these.
    pub(crate) fn is_known_to_call_out(&self) -> bool {
        const EXTENSIONS: [&str; 2] = ["ai.onnx.contrib", "com.microsoft.extensions"];
        // These call Python or PyTorch, or load a program that was compiled for an accelerator.
        const CALLING: [&str; 5] = ["ATen", "EPContext", "PythonOp", "PythonOpGrad", "TritonOp"];
        CALLING.contains(&&*self.name) || EXTENSIONS.contains(&&*self.domain)
    }
}
