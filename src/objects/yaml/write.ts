import { defineScalarTag, dump, DUMP_SCHEMA, NOT_RESOLVED } from 'js-yaml';
import { resolvePlain } from './scalars.ts';

// Resolving as kubectl does makes the writer quote every string that kubectl would take for something else.
const schema = DUMP_SCHEMA.withTags(
  defineScalarTag('tag:yaml.org,2002:int', {
    implicit: true,
    resolve: (text) => {
      const value = resolvePlain(text);
      return typeof value === 'number' || typeof value === 'bigint' ? value : NOT_RESOLVED;
    },
    identify: (value) => typeof value === 'number' || typeof value === 'bigint',
    represent: String,
  }),
);

export function toYaml(value: unknown): string {
  return dump(value, { schema, noRefs: true, lineWidth: -1, quoteStyle: 'double' });
}
