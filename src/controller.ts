// `trueup/controller`. Whatever is exported here keeps working in every later release, so add to it with care.

export {
  defineAdmission,
  type Admission,
  type AdmissionOptions,
  type AdmissionRequest,
  type AdmissionResult,
} from './compose/admission/define.ts';
export { setConditions, type StatusCondition } from './compose/in-process/conditions.ts';
export {
  defineController,
  defineDecorator,
  type ChildKind,
  type Controller,
  type ControllerOptions,
  type DecoratorOptions,
  type DecoratorResult,
  type HookRequest,
  type HookResult,
  type ParentKind,
  type RbacRule,
  type RelatedFilter,
  type ValidationRule,
} from './compose/in-process/define.ts';
export type { Desired, Kind, Live } from './compose/in-process/kinds.ts';
export type {
  ControllerLogEntry,
  RunningController,
  StartControllerOptions,
} from './compose/in-process/start-options.ts';
export { startController } from './compose/in-process/start.ts';
