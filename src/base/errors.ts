/** Names an object in a cluster. The API version is not part of its identity. */
export interface ObjectRef {
  /** Empty for the core group. */
  readonly group: string;
  readonly kind: string;
  /** Empty for a cluster-scoped object. */
  readonly namespace: string;
  readonly name: string;
}

interface Coded {
  /** The kind of problem, such as `NeedsReplacement`. Unlike the wording, it never changes. trueup always sets it. */
  readonly code?: string;
}

/** One thing that is wrong, or worth a warning: what it is about, the cause and the way out. */
export interface Problem extends Coded {
  /** @internal Required in this code base, and optional for programs that make their own problems. */
  readonly code: string;
  readonly message: string;
  readonly hint?: string;
  readonly object?: ObjectRef;
  /** In a fleet: the cluster, or all that have the same problem, with commas between. */
  readonly cluster?: string | undefined;
  /** The same as a list, if there are several. */
  readonly clusters?: readonly string[] | undefined;
  readonly file?: string;
  readonly line?: number;
}

/** A failure that the user can act on. Anything else thrown, apart from an abort's reason, is a bug. */
export class TrueupError extends Error {
  override name = 'TrueupError';
  /** The code of its first problem, which is the cause. */
  readonly code: string;
  readonly problems: readonly Problem[];

  constructor(problems: string | Problem | readonly Problem[]) {
    const all = typeof problems === 'string' ? [{ code: 'Unexpected', message: problems }] : [problems].flat();
    super(all.map(describeProblem).join('\n'));
    this.code = all[0]?.code ?? 'Unexpected';
    this.problems = all;
  }
}

export function failOn(problems: readonly Problem[]): void {
  if (problems.length > 0) throw new TrueupError(problems);
}

export function describeRef({ kind, namespace, name }: ObjectRef): string {
  return namespace ? `${kind} ${namespace}/${name}` : `${kind} ${name}`;
}

export function describePlace({ file, line }: Pick<Problem, 'file' | 'line'>): string | undefined {
  return file !== undefined && line !== undefined ? `${file}:${line}` : file;
}

export function describeProblem(problem: Problem): string {
  const object = problem.object && describeRef(problem.object);
  return [
    problem.cluster && `cluster${problem.cluster.includes(', ') ? 's' : ''} ${problem.cluster}`,
    describePlace(problem),
    object,
    problem.message,
  ]
    .filter(Boolean)
    .join(': ');
}

/** The problem with its message, its hint and its file's name changed, as to take a temporary folder out of them. */
export function withTexts(problem: Problem, change: (text: string) => string): Problem {
  const { message, hint, file } = problem;
  return {
    ...problem,
    message: change(message),
    ...(hint && { hint: change(hint) }),
    ...(file && { file: change(file) }),
  };
}

/** Jest runs code in a context of its own, where the errors of Node's modules are no instances of `Error`. */
function isError(value: unknown): value is Error {
  return value instanceof Error || Object.prototype.toString.call(value) === '[object Error]';
}

export function messageOf(error: unknown): string {
  // Node reports a failed connection to a name with several addresses as an aggregate with no message.
  if (error instanceof AggregateError && !error.message) return messageOf(error.errors[0]);
  return isError(error) ? error.message : String(error);
}

export function problemsOf(error: unknown): readonly Problem[] {
  return error instanceof TrueupError ? error.problems : [{ code: 'Unexpected', message: messageOf(error) }];
}

/** The code of a system error, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  if (error instanceof TrueupError) return undefined;
  return isError(error) && 'code' in error && typeof error.code === 'string' ? error.code : undefined;
}

/** The result of `action`, or undefined if it throws. */
export function attempt<Result>(action: () => Result): Result | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}

export function hasCode(problems: readonly Problem[], wanted: string): boolean {
  return problems.some(({ code }) => code === wanted);
}
