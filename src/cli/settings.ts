// The flags that set parameters. `--set` has two grammars: one value in trueup's own, and else Helm's.

import { attempt, TrueupError, type Problem } from '../base/errors.ts';
import { tryParseJson } from '../objects/data/json.ts';
import { parsePath } from '../objects/data/path.ts';
import { isMap } from '../objects/data/values.ts';
import { parseDocuments } from '../objects/yaml/documents.ts';
import type { Setting } from '../sources/index.ts';
import type { SourceFlags } from './definitions/flags.ts';
import { parsePairs, type ValueSyntax } from './helm-settings.ts';

/** In Helm's order of precedence, whatever their order on the command line: the last wins. */
export function settingsOf(flags: SourceFlags, warn?: (warning: Problem) => void): Setting[] {
  const { setJson = [], set = [], setString = [], setFile = [], setLiteral = [] } = flags;
  return [
    ...setJson.flatMap(parseJsonSetting),
    ...set.flatMap((written) => parseSetting(written, warn)),
    ...setString.flatMap((written) => inHelmGrammar('--set-string', written, 'text')),
    ...setFile.flatMap((written) => inHelmGrammar('--set-file', written, 'text', 'files')),
    ...setLiteral.flatMap((written) => inHelmGrammar('--set-literal', written, 'literal')),
  ];
}

/** Parses the value of `--set`: `KEY.PATH=VALUE`, or `COMPONENT:KEY.PATH=VALUE`. */
export function parseSetting(written: string, warn?: (warning: Problem) => void): Setting[] {
  const [, component, key = '', text = ''] = /^(?:([\w.-]+):)?([^=]+)=(.*)$/s.exec(written) ?? [];
  const path = key.startsWith('/') ? undefined : parsePath(key);
  const pairs = parsePairs(written, 'typed');
  const isSeveral = /^[^[{"].*,[\w.-]+=|^\{[^:]+\}$/s.test(text);
  const isOnlyHelms = pairs && /^[[{"]/.test(text) && !attempt(() => parseDocuments(`- ${text}`, ''));
  if (isSeveral || isOnlyHelms || !path?.every((step) => typeof step === 'string'))
    return inHelmGrammar('--set', written, 'typed', 'typed');

  if (pairs && meansMoreToHelm(text, pairs.length))
    warn?.({
      code: 'AmbiguousSetting',
      message: `${describe('--set', written)} is parsed differently by Helm`,
      hint: "use a separate --set for each pair, write true and false in lower case, and use --set-string for Helm's escapes and lists",
    });
  return [{ name: '--set', component, path, value: text, form: 'text' }];
}

/** Whether a value that both grammars take seems to be written for Helm's. */
function meansMoreToHelm(text: string, pairs: number): boolean {
  if (text.startsWith('{')) return /^\{[^\s"']+\}$/.test(text);
  const isWord = /^(true|false|null)$/i.test(text) && text !== text.toLowerCase();
  return !/^["[]/.test(text) && (pairs > 1 || isWord || text.includes('\\,'));
}

/** A whole JSON object merges as a values file does. */
function parseJsonSetting(written: string): Setting[] {
  const value = tryParseJson(written);
  if (!isMap(value)) return inHelmGrammar('--set-json', written, 'json');
  return [{ name: '--set-json', component: undefined, path: [], value, form: 'plain' }];
}

function inHelmGrammar(name: string, written: string, syntax: ValueSyntax, form: Setting['form'] = 'plain'): Setting[] {
  const pairs = parsePairs(written, syntax);
  if (pairs?.length) return pairs.map((pair) => ({ name, form, ...pair }));
  throw new TrueupError({
    code: 'InvalidArgument',
    message: `${describe(name, written)} must be KEY=${syntax === 'json' ? 'JSON' : 'VALUE'}, with dots between nested keys`,
    hint: 'commas separate pairs, KEY[0] is an item of a list, and --set-literal takes any text as it is',
  });
}

/** The value may be a secret, and what seems to be a key after a colon may be its start: `--set password:a=b`. */
function describe(flag: string, written: string): string {
  return `${flag} ${/^[\w.-]+(?=[:=[])/.exec(written)?.[0] ?? ''}`.trim();
}
