// Detects the format of the source at each path, and calls that format's loader.

import { existsSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { allOrProblems, limiter } from '../base/async.ts';
import { getOrSet } from '../base/collections.ts';
import { failOn } from '../base/errors.ts';
import { LIMITS } from '../objects/data/limits.ts';
import { decodeText } from '../objects/data/text.ts';
import type { SourceContext } from './context.ts';
import { filesIn, isFolder, readBytes, readStream } from './files.ts';
import { objectsIn, tooManyObjects } from './formats/manifests.ts';
import { decrypted } from './formats/sops.ts';
import { KUSTOMIZATIONS } from './references.ts';

const MANIFEST = /\.(ya?ml|json)$/i;
const JSONNET = /\.(jsonnet|libsonnet)$/i;
export const MODULE = /\.[cm]?[jt]s$/;

export async function loadPaths(paths: readonly string[], context: SourceContext): Promise<object[]> {
  const seen = new Set<string>();
  const isNew = (path: string): boolean => seen.size < seen.add(resolve(path)).size;
  return (await allOrProblems(paths.filter(isNew).map((path) => loadPath(path, context, isNew)))).flat();
}

export function isKustomization(folder: string): boolean {
  return KUSTOMIZATIONS.some((name) => existsSync(join(folder, name)));
}

async function loadPath(path: string, context: SourceContext, isNew: (path: string) => boolean): Promise<object[]> {
  if (path === '-') return loadFile(path, context, false);
  context.access?.read(path, /\.(ya?ml|json)$|^Kustomization$/i);
  const name = basename(path);
  const once = (load: () => Promise<object[]>): Promise<object[]> =>
    context.reusable ? getOrSet(context.reusable, `${context.name} ${path}`, load) : load();
  const isDirectory = isFolder(path);
  const folder = isDirectory ? path : dirname(path);
  if (isDirectory ? isKustomization(path) : KUSTOMIZATIONS.includes(name))
    return once(async () => (await import('./formats/kustomize.ts')).loadKustomization(folder, context));
  if (isDirectory ? existsSync(join(path, 'Chart.yaml')) : name === 'Chart.yaml')
    return (await import('./formats/helm.ts')).loadChart(folder, context);
  if (isDirectory) return once(() => loadFolder(path, context, isNew));
  if (name.endsWith('.tgz')) return (await import('./formats/helm.ts')).loadChart(path, context);
  if (JSONNET.test(name)) return (await import('./formats/jsonnet.ts')).loadJsonnet(path, context);
  if (MODULE.test(name)) return (await import('./formats/module.ts')).loadModule(path, context);
  return once(() => loadFile(path, context, false));
}

async function loadFolder(folder: string, context: SourceContext, isNew: (path: string) => boolean): Promise<object[]> {
  const files = filesIn(folder);
  // The files beside a kustomization or a Chart.yaml are patches and templates, not whole objects.
  const nested = files.filter((file) => [...KUSTOMIZATIONS, 'Chart.yaml'].includes(basename(file)));
  const message = 'makes its folder a source of its own, inside a folder of manifests';
  failOn(nested.map((file) => ({ code: 'InvalidSource', file, message, hint: `name ${dirname(file)} itself` })));
  for (const file of files) {
    if (MODULE.test(file) || file.endsWith('.jsonnet'))
      context.onWarning?.({
        code: 'SuspiciousSource',
        file,
        message: 'passed over: code runs only when its file is named',
      });
  }
  let count = 0;
  // One at a time, so that a folder of encrypted files does not start a hundred programs.
  const inTurn = limiter(1);
  const loadCounted = async (file: string): Promise<object[]> => {
    const objects = count > LIMITS.objects ? [] : await loadFile(file, context, true);
    if (objects.length > 0 && (count += objects.length) > LIMITS.objects) throw tooManyObjects(file);
    return objects;
  };
  const manifests = files.filter((file) => MANIFEST.test(file) && isNew(file));
  return (await allOrProblems(manifests.map((file) => inTurn(() => loadCounted(file))))).flat();
}

async function loadFile(path: string, context: SourceContext, maySkip: boolean): Promise<object[]> {
  const file = path === '-' ? '<stdin>' : path;
  const bytes = await (path === '-' ? readStream(context.stdin ?? process.stdin, file) : readBytes(path));
  return objectsIn(await decrypted(decodeText(bytes, file), file, context), file, context, { maySkip });
}
