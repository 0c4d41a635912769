// Loads controllers from files: modules that define them, and manifests of Metacontroller's kinds.

import { createRequire } from 'node:module';
import { dirname, join, resolve } from 'node:path';
import { load, type LoadOptions } from '../app/index.ts';
import { isMap } from '../objects/data/values.ts';
import type { KubeObject } from '../objects/types.ts';
import { importModule, MODULE, readBytes, reportImports, type SourceAccess } from '../sources/index.ts';
import type { AdmissionHook } from './admission/hook.ts';
import { admissionHooksOf, isAdmission, refuseDuplicateHooks } from './admission/options.ts';
import { invalidController, refuseDuplicates, type ControllerDefinition } from './definition.ts';
import { definitionFromModule } from './in-process/definition.ts';
import { isController } from './in-process/options.ts';
import { definitionFromObject, isControllerObject } from './metacontroller/definition.ts';

export type ControllerIo = Required<Pick<LoadOptions, 'env' | 'stdin'>>;

/** `objects` is everything in the manifests, controllers included. */
export async function loadControllers(
  paths: readonly string[],
  access: SourceAccess,
  io: ControllerIo,
): Promise<{ definitions: ControllerDefinition[]; admission: AdmissionHook[]; objects: KubeObject[] }> {
  const manifests = paths.filter((path) => !MODULE.test(path));
  for (const path of manifests) access.read(path);
  const options = { env: io.env, ...(manifests.includes('-') && { stdin: io.stdin }) };
  const objects = (await load(manifests, options)).filter(({ metadata }) => isMap(metadata));
  const definitions = objects.filter(isControllerObject).map(definitionFromObject);
  const admission: AdmissionHook[] = [];
  for (const file of paths.filter((path) => MODULE.test(path)))
    for (const value of await definedIn(file, access)) {
      if (!isAdmission(value)) definitions.push(definitionFromModule(value, file));
      admission.push(...admissionHooksOf(value, file));
    }

  if (paths.length > 0 && definitions.length + admission.length === 0)
    throw invalidController(`there is no controller in ${paths.join(', ')}`);
  refuseDuplicates(definitions);
  refuseDuplicateHooks(admission);
  return { definitions, admission, objects };
}

async function definedIn(file: string, access: SourceAccess): Promise<unknown[]> {
  access.read(file);
  await readBytes(file);
  reportImports(resolve(file), [], access);
  const exported = Object.values(await importModule(file, aliasesFor(resolve(file)))).flat();
  const controllers = [...new Set(exported)].filter(isController);
  if (controllers.length > 0) return controllers;
  const hint = 'export what defineController, defineDecorator or defineAdmission returns';
  throw invalidController('exports no controller', { file, hint });
}

/** A module that cannot resolve these packages gets trueup's copies, so that an operator needs no package.json. */
function aliasesFor(path: string): Record<string, string> {
  const ours = {
    'trueup/controller': join(import.meta.dirname, '..', 'controller.js'),
    zod: dirname(createRequire(import.meta.url).resolve('zod')),
  };
  const isMissing = (name: string): boolean => {
    try {
      createRequire(path).resolve(name);
      return false;
    } catch {
      return true;
    }
  };
  return Object.fromEntries(Object.entries(ours).filter(([name]) => isMissing(name)));
}
