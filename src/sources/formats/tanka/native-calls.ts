// Gives native functions to the jsonnet program, which has none. It runs a copy of the files, in which `std.native` is
// Jsonnet that prints a call with `std.trace`, and imports the answer from a named pipe.

import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { scoped } from '../../../base/async.ts';
import { messageOf, TrueupError, type Problem } from '../../../base/errors.ts';
import { stringifyJson } from '../../../objects/data/json.ts';
import { decodeText } from '../../../objects/data/text.ts';
import { scrubbedProblem, scrubberForValues } from '../../../objects/redact.ts';
import type { SourceContext } from '../../context.ts';
import type { Inputs } from '../../inputs.ts';
import { makePipes, openPipe } from '../pipes.ts';
import { outputOf, rewording } from '../programs.ts';
import { NATIVES, type Caller } from './natives.ts';

interface Program {
  readonly file: string;
  readonly sources: ReadonlyMap<string, string>;
  readonly inputs: Inputs;
}

/** Has `run` run the evaluator on the program's files below `root`, and returns what it printed. */
export type Evaluate = (root: string, run: (command: string[]) => Promise<string>) => Promise<string>;

/** How many different calls a program can make, as a power of two. */
const SLOT_BITS = 12;
const CALL = /^TRACE: .*?natives\.libsonnet:\d+ (?:call (\w{32}) (.*)|unknown (.*))$/s;

/** `callers` matches the files that need `std.native`. `folder` is a private one. */
export async function withNatives(
  { file, sources, inputs }: Program,
  callers: RegExp,
  folder: string,
  evaluate: Evaluate,
  context: SourceContext,
): Promise<string> {
  const [root, library, pipe] = [join(folder, 'copy'), join(folder, 'natives.libsonnet'), join(folder, 'answer')];
  // This goes on the first line, so that errors name the right lines.
  const prelude = `local std_ = std; local std = std_ { native:: import ${JSON.stringify(library)} }; `;
  for (const [path, code] of sources) {
    mkdirSync(dirname(root + path), { recursive: true });
    if (code) writeFileSync(root + path, callers.test(code) ? prelude + code : code);
    else symlinkSync(path, root + path);
  }
  writeFileSync(library, nativeLibrary(folder));
  await makePipes([pipe], context);

  const secrets: unknown[] = [];
  const unknown = new Set<string>();
  const original = (text: string): string => text.replaceAll(root, '');
  const reword = (problem: Problem): Problem => {
    const message = original(problem.message).replace(/\n.*natives\.libsonnet:.*/g, '');
    const lacking = unknown.size > 0 && { hint: `there is no native function ${[...unknown].join(' or ')}` };
    return { ...lacking, ...scrubbedProblem({ ...problem, message }, scrubberForValues(secrets)) };
  };
  const text = await rewording(context, reword, (hiding) =>
    evaluate(root, (command) =>
      scoped(context.signal, (signal) => {
        const caller = { file, context: { ...hiding, signal }, inputs, secrets };
        return runAnswering(command, caller, unknown, async (key, call) => {
          const answer = await answerTo(original(call), caller);
          (await openPipe(pipe, signal)).end(stringifyJson({ key, ...answer }));
        });
      }),
    ),
  );
  return original(text);
}

/** Runs the evaluator, and `answer` once for each call. The functions that it asks for in vain are added to `unknown`. */
function runAnswering(
  command: readonly string[],
  { file, context }: Caller,
  unknown: Set<string>,
  answer: (key: string, call: string) => Promise<void>,
): Promise<string> {
  return new Promise((resolve, reject) => {
    const answered = new Set<string>();
    const takesLine = (line: string): boolean => {
      const [isOurs, key, call = '', name] = CALL.exec(line) ?? [];
      if (name !== undefined) unknown.add(name);
      if (key && answered.size < answered.add(key).size) answer(key, call).catch(reject);
      return isOurs !== undefined;
    };
    outputOf('jsonnet', command, file, context, { takesLine })
      .then((output) => resolve(decodeText(output, file)))
      .catch(reject);
  });
}

/** A renderer's problem ends the run as it is. Any other is raised in the program, which then names the line. */
async function answerTo(call: string, caller: Caller): Promise<{ value: unknown } | { failure: string }> {
  const [name, ...args] = JSON.parse(call) as [string, ...unknown[]];
  try {
    return { value: (await NATIVES[name]?.call(args, caller)) ?? null };
  } catch (error) {
    if (error instanceof TrueupError) throw error;
    return { failure: `${name}: ${messageOf(error)}` };
  }
}

/**
 * An import's path must be a literal, and each is read only once. So the library has a hash table of spellings of the
 * pipe's path. A call tries them in turn: those that were read hold earlier answers, and the next one waits for its own.
 */
function nativeLibrary(folder: string): string {
  const slots = Array.from({ length: 2 ** SLOT_BITS }, (_, index) => {
    const detour = index.toString(2).replaceAll('0', '/').replaceAll('1', './');
    return `import ${JSON.stringify(`${folder}/${detour}answer`)}`;
  });
  const functions = Object.entries(NATIVES).map(
    ([name, { params }]) => `${name}(${params}): call(['${name}', ${params}])`,
  );
  return `local slots = [${slots.join(',')}];
local find(key, start, tried) =
  local answer = slots[(start + tried) % ${slots.length}];
  if tried == ${slots.length} then error 'more than ${slots.length} different calls of native functions'
  else if answer.key == key then answer
  else find(key, start, tried + 1) tailstrict;
local call(request) =
  local text = std.toString(request), key = std.md5(text);
  assert std.trace('call ' + key + ' ' + text, true);
  local answer = find(key, std.parseHex(key[:4]), 0);
  if 'failure' in answer then error answer.failure else answer.value;
local functions = { ${functions.join(', ')} };
function(name) if name in functions then functions[name] else std.trace('unknown ' + name, null)`;
}
