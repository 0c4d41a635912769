// Helm fetches whatever a chart's values.schema.json refers to. It reads a relative reference from the root of the file
// system, not from the chart, so only what the schema itself defines is inside.

import { readdirSync, realpathSync } from 'node:fs';
import { basename, join } from 'node:path';
import { attempt } from '../../../base/errors.ts';
import { decodeText } from '../../../objects/data/text.ts';
import { isMap, own } from '../../../objects/data/values.ts';
import type { SourceAccess } from '../../context.ts';
import { isFolder, readIfFile } from '../../files.ts';
import { filesInArchive, unpackingBudget } from './archive.ts';

const SCHEMA = 'values.schema.json';
const HELM_BASE = 'file:///values.schema.json';
/** The validator has these built in. Helm resolves no URN. */
const NOT_FETCHED = /^(https?:\/\/json-schema\.org\/(draft-0[467]\/|draft\/(2019-09|2020-12)\/)?schema$|urn:)/;
const REFERENCES = ['$ref', '$dynamicRef', '$recursiveRef'];

/** Reports each schema that reaches outside itself, in a chart or its dependencies, whatever .helmignore says. */
export function reportSchemas(chart: string, access: SourceAccess, fetched: Iterable<[string, Buffer]> = []): void {
  const [visited, budget] = [new Set<string>(), unpackingBudget()];
  const check = (file: string, bytes: Buffer | undefined): void => {
    if (file.endsWith('.tgz')) {
      const files = attempt(() => filesInArchive(bytes as Buffer, budget));
      if (!files) access.run(file, 'the archive cannot be read, so its schemas cannot be checked');
      for (const [path, content] of files ?? []) check(join(file, path), content);
    } else if (basename(file) === SCHEMA && bytes?.length !== 0) {
      const isOutside = attempt(() => refersOutside(JSON.parse(decodeText(bytes as Buffer, file))));
      if (isOutside) access.run(file, 'it refers to a schema outside itself, which Helm would fetch');
      if (isOutside === undefined) access.run(file, 'it is not valid JSON, so what it refers to cannot be checked');
    }
  };
  const visit = (path: string): void => {
    const real = attempt(() => realpathSync.native(path));
    if (real && !isFolder(path)) return check(path, readIfFile(path));
    if (!real || visited.size === visited.add(real).size) return;
    for (const name of [
      SCHEMA,
      ...(attempt(() => readdirSync(join(path, 'charts'))) ?? []).map((one) => `charts/${one}`),
    ])
      visit(join(path, name));
  };
  visit(chart);
  for (const [path, bytes] of fetched) check(join(chart, path), bytes);
}

/** Whether Helm would read a URL or another file for this schema. */
export function refersOutside(schema: unknown): boolean {
  const defined = new Set([HELM_BASE]);
  const wanted: (string | undefined)[] = [];
  const locate = (reference: string, base?: string): string | undefined =>
    /[\s\\]/.test(reference.split('#', 1)[0] ?? '')
      ? undefined
      : attempt(() => new URL(reference, base).href.split('#', 1)[0]);

  // An identifier counts only where every draft's validator looks for one. Anywhere else, it makes the base unknown.
  const visit = (value: unknown, outerBase: string | undefined, outerDraft: string, isDefinition: boolean): void => {
    if (typeof value !== 'object' || value === null) return;
    const declared = own(value, '$schema');
    if (typeof declared === 'string' && !NOT_FETCHED.test(declared.replace(/#$/, ''))) wanted.push(undefined);
    const draft = value === schema && typeof declared === 'string' ? declared : outerDraft;
    const isOld = draft.includes('draft-0');
    const id = own(value, draft.includes('draft-04') ? 'id' : '$id');
    const isSure = isDefinition && (declared ?? draft) === draft;
    let base = outerBase;
    if (typeof id === 'string' && !id.startsWith('#')) {
      base = isSure && !(isOld && '$ref' in value) ? locate(id, outerBase) : undefined;
      if (base) defined.add(base);
    }
    for (const reference of REFERENCES.map((key) => own(value, key))) {
      if (typeof reference === 'string' && !reference.startsWith('#')) wanted.push(locate(reference, base));
    }
    for (const [key, item] of Object.entries(value)) {
      const holdsSchemas = key === 'properties' || key === 'definitions' || (key === '$defs' && !isOld);
      if (holdsSchemas && isMap(item) && Object.values(item).every((inner) => typeof inner !== 'string'))
        for (const inner of Object.values(item)) visit(inner, base, draft, isSure && !(isOld && '$ref' in value));
      else visit(item, base, draft, false);
    }
  };
  visit(schema, HELM_BASE, '', true);
  return wanted.some((url) => !url || !(defined.has(url) || NOT_FETCHED.test(url)));
}
