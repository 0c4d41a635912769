export interface Readiness {
  readonly state: 'ready' | 'progressing' | 'failed' | 'terminating';
  /** What the object is waiting for, or why it failed. A ready object may have a summary. */
  readonly message: string;
  /** It counts as ready only because it is at rest on purpose, so that waiting would change nothing. */
  readonly suspended?: true;
}

export const ready = (message = ''): Readiness => ({ state: 'ready', message });
export const progressing = (message: string): Readiness => ({ state: 'progressing', message });
export const failed = (message: string): Readiness => ({ state: 'failed', message });
export const suspended = (message: string): Readiness => ({ state: 'ready', message, suspended: true });

export const UNOBSERVED = progressing('its controller has not seen the change yet');
