// Recognises what stands in a file in place of its content: a pointer, a link checked out as text, a server's error, a
// conflict, or the zeros that a crash leaves. A parser or a renderer would take most of these for data.

import { existsSync } from 'node:fs';
import { basename, dirname, extname, join } from 'node:path';
import { attempt, type Problem } from '../base/errors.ts';
import { isMap } from '../objects/data/values.ts';

export type Placeholder = Required<Pick<Problem, 'message' | 'hint'>>;

/** Pointers, links and plain errors are shorter than this, and a page shows its title within it. */
export const HEAD_BYTES = 4096;

/** Formats in which a web page is never the content. */
const NOT_A_PAGE =
  /\.(ya?ml|json|(json|lib)s?onnet|[cm]?[jt]s|env|properties|ini|toml|conf|cfg|pem|crt|key|sh|sql|py|lua|rego|csv|t?gz)$/i;
/** Formats in which a path alone is never the content. */
const HAS_SYNTAX = /\.(ya?ml|json|env|properties|ini|toml|conf|pem|crt)$/i;
const PAGE = /\.(x?html?|tpl|(go)?tmpl|j2|ftl|php)$/i;
/** An app may serve errors of its own, from files that are named for them. */
const NAMED_FOR_AN_ERROR =
  /(?<!\d)[45][\dx]{2}(?!\d)|error|not.?found|forbidden|denied|maintenance|mock|stub|response/i;
const REASON =
  '(?:bad (?:request|gateway|credentials)|unauthori[sz]ed|forbidden|access denied|(?:page |file )?not found|' +
  'too many requests|(?:api )?rate limit|internal server error|service (?:temporarily )?unavailable|gateway time-?out|' +
  'moved permanently|requires authentication|authentication required|invalid request|no healthy upstream|upstream connect error)';
const HAS_REASON = new RegExp(`\\b${REASON}\\b|^[45]\\d\\d\\b`, 'i');
const STATUS_LINE = new RegExp(`^(?:(?:error|http\\S*):? )?[345]\\d\\d[:. -]+(?:\\w+ )?${REASON}.*$`, 'i');
const BARE_ERROR = new RegExp(
  `^(?:(?:error: )?${REASON}(?:[.:!]?| [^:=]*| or .*)|error code: \\d+|[345]\\d\\d: [a-z ]+|(?:found|moved permanently)\\. redirecting to .*|<a href=.*)$`,
  'i',
);
const ERROR_KEY =
  /^(errors?(_?(code|message|description))?|message|msg|code|status(_?code)?|reason|details?|title|type|documentation_url|request_?id|timestamp|path|success|ok|kind|apiVersion|metadata)$/i;

const DOWNLOAD_AGAIN = 'download it again';
const NAME_IT = `${DOWNLOAD_AGAIN}; if this is intended, put "error" or the status code in the file's name`;

/** A file that `isSettings` must be YAML or JSON, and is no error on purpose, whatever its name. */
export function placeholderIn(bytes: Buffer, file: string, isSettings = false): Placeholder | undefined {
  const head = bytes.toString('utf8', 0, HEAD_BYTES).trim();
  const isText = isSettings || NOT_A_PAGE.test(file);
  const isShort = bytes.length < HEAD_BYTES;
  const pointer = pointerIn(head) ?? (isShort ? linkIn(bytes, file) : undefined);
  if (pointer) return pointer;
  if (isZeroed(bytes, isText && !/gz$/i.test(file)))
    return {
      message: 'holds NUL bytes in place of its content',
      hint: 'a crash or an interrupted download can cause this; restore the file',
    };
  if (hasConflict(bytes)) return { message: 'holds the markers of a merge conflict', hint: 'finish the merge' };

  const name = basename(file);
  const hint = isSettings ? DOWNLOAD_AGAIN : NAME_IT;
  const isPage = /^(<!--[^]*?-->\s*|<\?xml[^>]*>\s*)?<(!doctype html|html|head|body|title|h1|error>)/i.test(head);
  if (isPage && isText) return { message: 'holds a web page in place of its content', hint: DOWNLOAD_AGAIN };
  if (!isSettings && NAMED_FOR_AN_ERROR.test(name)) return undefined;
  const isError = isPage
    ? !PAGE.test(name) && isErrorPage(head)
    : isShort && (STATUS_LINE.test(head) || (isText && BARE_ERROR.test(head)) || isErrorBody(head, isSettings));
  return isError ? { message: "holds a server's error in place of its content", hint } : undefined;
}

/** Weaker than `placeholderIn`: the text could be parameters too, so it counts only against a file that held others. */
export function resemblesError(text: string): boolean {
  const trimmed = text.trim();
  const body: unknown = trimmed.startsWith('{') && attempt((): unknown => JSON.parse(trimmed));
  if (!isMap(body)) return /^(curl|wget|fatal|error|panic|gpg|\w*sh): \S+ .*$/i.test(trimmed);
  return Object.keys(body).length > 0 && Object.keys(body).every((key) => ERROR_KEY.test(key));
}

export function pointerIn(head: string): Placeholder | undefined {
  if (/^version https:\/\/(git-lfs|hawser)\.github\.com\/spec\//.test(head))
    return {
      message: 'is a pointer into Git LFS, not the content',
      hint: 'run `git lfs pull`; a sync does not fetch such files',
    };
  return /^(\/|(\.\.\/)*\.git\/)annex\/objects\/\S+\s*$/.test(head)
    ? { message: 'is a pointer into git-annex, not the content', hint: 'run `git annex get`' }
    : undefined;
}

/** Git writes the target with no line break. In a free format, a bare word may only happen to name a neighbour. */
export function linkIn(bytes: Buffer, file: string): Placeholder | undefined {
  const target = bytes.toString();
  const endingOf = (path: string): string => extname(path.trimEnd()).replace('.yml', '.yaml');
  const isAlike = endingOf(file) ? endingOf(target) === endingOf(file) : /[^./]\/./.test(target);
  const isNoContent = isAlike && HAS_SYNTAX.test(file) && /^[\w@./-]+\n?$/.test(target);
  const isRelativePath = /^[^\0-\x1f/][^\0-\x1f]*$/.test(target) && target !== basename(file);
  const namesFile = isRelativePath && (isAlike || /^\.\.\/./.test(target)) && existsSync(join(dirname(file), target));
  if (!isNoContent && !namesFile) return undefined;
  return {
    message: 'is a symbolic link that was checked out as text',
    hint: `check it out again after \`git config core.symlinks true\`${isNoContent ? '' : '; if the text is intended, end it with a line break'}`,
  };
}

function isZeroed(bytes: Buffer, isText: boolean): boolean {
  // Text in UTF-16 or UTF-32 has shorter runs of NULs.
  return isText ? bytes.includes('\0\0\0\0') : bytes.length > 0 && bytes.every((byte) => byte === 0);
}

function hasConflict(bytes: Buffer): boolean {
  if (!bytes.includes('<<<<<<<')) return false;
  const text = bytes.toString('latin1');
  return [/^<{7}( |\r?$)/m, /^={7}\r?$/m, /^>{7}( |\r?$)/m].every((marker) => marker.test(text));
}

function isErrorPage(head: string): boolean {
  return /<Error>\s*<Code>/.test(head) || HAS_REASON.test(/<(?:title|h1)[^>]*>\s*([^<]*)/i.exec(head)?.[1] ?? '');
}

/** JSON that has only the keys of an error, and an HTTP status or its reason among its values. */
function isErrorBody(text: string, isSettings: boolean): boolean {
  const body: unknown = text.startsWith('{') && attempt((): unknown => JSON.parse(text));
  if (!isMap(body) || !Object.keys(body).every((key) => ERROR_KEY.test(key))) return false;
  if ('kind' in body && body.kind !== 'Status') return false;
  const isStatus = (value: unknown): boolean =>
    typeof value === 'object' && value !== null ? Object.values(value).some(isStatus) : HAS_REASON.test(String(value));
  const { error, errors, documentation_url: documentation } = body;
  // A file of data may be an app's translations, with an `error` among them.
  const hasError = [error, errors, documentation]
    .flat()
    .some((value) => isMap(value) || (isSettings && typeof value === 'string' && value));
  return hasError || isStatus(body);
}
