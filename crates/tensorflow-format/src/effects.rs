/// How their names start. TensorFlow appends versions such as `V2`.
const OUTSIDE: &[&str] = &[
    // These call Python.
    "EagerPyFunc",
    "PyFunc",
    // This runs a graph that it is given as a string.
    "DatasetFromGraph",
    // These read or list files that the graph names.
    "CSVDataset",
    "ExperimentalCSVDataset",
    "ExperimentalMatchingFilesDataset",
    "ExperimentalSqlDataset",
    "FixedLengthRecord",
    "ImmutableConst",
    "LoadDataset",
    "MatchingFiles",
    "ReadFile",
    "RecordInput",
    "SqlDataset",
    "TFRecord",
    "TextLine",
    "WholeFileReader",
    // These write files.
    "CreateSummaryDbWriter",
    "CreateSummaryFileWriter",
    "DatasetToTFRecord",
    "DistributedSave",
    "ExperimentalDatasetToTFRecord",
    "SaveDataset",
    "SaveSlices",
    "SnapshotDataset",
    "WriteFile",
    // These reach other machines.
    "DataServiceDataset",
    "DebugIdentity",
    "DebugNanCount",
    "DebugNumericSummary",
    "RegisterDataset",
    "Rpc",
    "TryRpc",
];

/// Whether running the operator `op` calls Python, touches files or uses the network. `SaveV2`, `RestoreV2` and the
/// loaders of vocabularies do not count, since ordinary SavedModels have them.
pub fn has_outside_effects(op: &str) -> bool {
    ["Save", PRINT_TO_FILE, UNREADABLE].contains(&op) || OUTSIDE.iter().any(|start| op.starts_with(start))
}

/// Stands among a graph's operators for a `PrintV2` whose stream is a file.
pub(crate) const PRINT_TO_FILE: &str = "PrintV2(file://)";
/// Stands for an operator of which it cannot be told what it runs.
pub(crate) const UNREADABLE: &str = "<unreadable>";
