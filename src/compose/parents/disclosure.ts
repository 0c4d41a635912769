// A sync's problems go to its parent, to Events and to the log. A hook may have quoted any Secret that it was sent.

import { problemsOf, type Problem } from '../../base/errors.ts';
import { foldStringData } from '../../objects/normalise.ts';
import { isSecret, scrubberFor, type Scrub } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import { HookFailure } from '../hooks/webhook.ts';

const WORDS_READ = 1024 * 1024;
const WORDS_SHOWN = 300;

export function scrubberOf(objects: readonly KubeObject[]): Scrub {
  const secrets = objects.filter(isSecret).map((secret) => ({ ...secret }));
  secrets.forEach(foldStringData);
  return scrubberFor(secrets);
}

/** With the hook's own words, if it had any. */
export function disclose(error: unknown, scrub: Scrub): readonly Problem[] {
  const words = error instanceof HookFailure ? scrub(error.words.slice(0, WORDS_READ)).replace(/\s+/g, ' ').trim() : '';
  const quoted = words && `: ${words.slice(0, WORDS_SHOWN)}${words.length > WORDS_SHOWN ? '…' : ''}`;
  return problemsOf(error).map((problem) => ({ ...problem, message: scrub(problem.message) + quoted }));
}
