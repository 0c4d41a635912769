import { TrueupError } from '../../base/errors.ts';
import { SCRIPTS } from '../completion/scripts.ts';
import type { Session } from '../session.ts';

export async function completionCommand(session: Session, _flags: object, [shell = '']: string[]): Promise<0> {
  const script = SCRIPTS.get(shell);
  if (!script)
    throw new TrueupError({
      code: 'InvalidArgument',
      message: `the shell must be one of ${[...SCRIPTS.keys()].join(', ')}`,
    });
  session.out.raw(script);
  return 0;
}
