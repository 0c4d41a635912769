/** Input past these is refused at once. They are far above real use: the server stores no object over 1.5 MiB. */
export const LIMITS = {
  fileBytes: 64 * 1024 * 1024,
  nesting: 200,
  /** What the aliases of one document may expand to, in bytes of JSON, roughly. */
  aliasBytesPerDocument: 4 * 1024 * 1024,
  aliasBytesPerFile: 32 * 1024 * 1024,
  objects: 100_000,
} as const;
