// Pieces of TypeScript. Whatever a schema says goes through one of these, and so cannot become code.

import { BIDIRECTIONAL, safeJson } from '../objects/data/json.ts';

const INVISIBLE = new RegExp(`[\\p{Cc}\\p{Cs}\\u2028\\u2029]|${BIDIRECTIONAL.source}`, 'gu');

export function literal(value: unknown): string {
  return safeJson(value);
}

export function propertyName(name: string): string {
  return /^[A-Za-z_$][\w$]*$/.test(name) ? name : literal(name);
}

/** It starts with a capital, as no reserved word does. */
export function typeName(text: string): string {
  const name = text
    .split(/[^A-Za-z0-9]+/)
    .map((word) => word.charAt(0).toUpperCase() + word.slice(1))
    .join('');
  return /^[A-Z]/.test(name) ? name : `Field${name}`;
}

export function namespaceName(version: string): string {
  return /^v\d[a-z0-9]*$/.test(version) ? version : `_${version.replaceAll('-', '_')}`;
}

/** Different files get different names, since an API group has neither `_` nor `$`. */
export function importName(file: string): string {
  return `$${file.replaceAll('.', '_').replaceAll('-', '$')}`;
}

/** A JSDoc comment and its line break, or nothing. An `@` is escaped, so that a description makes no tag or directive. */
export function comment(description: unknown, tags: Readonly<Record<string, string | undefined>> = {}): string {
  const linesOf = (text: string): string[] =>
    text
      .trim()
      .split(/\r?\n/)
      .map((line) =>
        line
          .replace(INVISIBLE, ' ')
          .replaceAll('*/', '*\\/')
          .replace(/(?<!\w)@/g, '\\@')
          .trimEnd(),
      );
  const lines = [
    ...(typeof description === 'string' && description.trim() ? linesOf(description) : []),
    ...Object.entries(tags).flatMap(([tag, text]) =>
      text === undefined ? [] : `@${tag} ${linesOf(text).join(' ')}`.trimEnd(),
    ),
  ];
  if (lines.length <= 1) return lines.map((line) => `/** ${line} */\n`).join('');
  return `/**\n${lines.map((line) => `${` * ${line}`.trimEnd()}\n`).join('')} */\n`;
}

function indent(text: string): string {
  return text.replace(/^(?=.)/gm, '  ');
}

export function block(members: readonly string[]): string {
  return members.length > 0 ? `{\n${indent(members.join('\n'))}\n}` : '{}';
}
