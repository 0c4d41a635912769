// Turns files into objects: YAML and JSON, kustomizations, charts, Jsonnet, modules, projects and git checkouts. It
// never writes to a cluster, and reads one only for its version and APIs.
//
// A source loads whole or throws, since a missing object would be pruned. Loaded objects are not validated yet, and
// remember their file and line. A `SourceAccess` hears of each path before it is read, and may forbid it.

export {};
