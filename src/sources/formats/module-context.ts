/** What the default export of a TypeScript or JavaScript source is called with. */
export interface ModuleContext<Params = Record<string, unknown>> {
  readonly params: Params;
  /** The environment's name; empty with none. */
  readonly env: string;
  readonly cluster: {
    /** The app's namespace. */
    readonly namespace: string;
    /** Such as `v1.34.3`. Undefined when rendering with no cluster. */
    readonly version: string | undefined;
    /** Such as `apps/v1` and `apps/v1/Deployment`. Empty when rendering with no cluster. */
    readonly apiVersions: readonly string[];
  };
}
