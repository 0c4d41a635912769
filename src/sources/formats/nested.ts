import { TrueupError, type Problem } from '../../base/errors.ts';
import { LIMITS } from '../../objects/data/limits.ts';
import { formatPath, type Path } from '../../objects/data/path.ts';
import { describeType, drop, isMap } from '../../objects/data/values.ts';
import { flattenLists } from '../../objects/lists.ts';
import { setOrigin, type Origin } from '../../objects/origin.ts';
import { addAnnotations } from '../annotations.ts';
import type { SourceContext } from '../context.ts';
import { spoiltValuesIn } from '../inputs.ts';

/**
 * The objects that a program returned, in maps and lists nested at any depth. Null and false are skipped. An object for
 * which `originFor` knows no line is named by its place in the result.
 */
export function nestedObjects(
  root: unknown,
  file: string,
  context: SourceContext,
  originFor?: (object: unknown) => Origin | undefined,
): object[] {
  const objects: object[] = [];
  const problems: Problem[] = [];
  const visit = (value: unknown, path: Path): void => {
    const where = path.length > 0 ? `${file} (${formatPath(path)})` : file;
    if (value === null || value === undefined || value === false || path.length > LIMITS.nesting) return;
    // ksonnet's libraries leave this field of their own.
    if (isMap(value) && '__ksonnet' in value) drop(value, ['__ksonnet']);
    if (isMap(value) && [value.apiVersion, value.kind].some((field) => typeof field === 'string')) {
      for (const object of flattenLists(value, { file: where, lineOf: () => undefined })) {
        const origin = originFor?.(object);
        if (origin) setOrigin(object as object, origin);
        addAnnotations(object as object, context);
        problems.push(...spoiltValuesIn(object, true));
        objects.push(object as object);
      }
    } else if (typeof value === 'object') {
      for (const [key, item] of Object.entries(value)) visit(item, [...path, Array.isArray(value) ? Number(key) : key]);
    } else {
      problems.push({
        code: 'InvalidObject',
        file: where,
        message: `expected Kubernetes objects, but found ${describeType(value)}`,
        hint: 'an object around it may lack its apiVersion and kind',
      });
    }
  };
  visit(root, []);
  if (problems.length > 0) throw new TrueupError(problems.slice(0, 10));
  return objects;
}
