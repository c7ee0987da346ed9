/** A failure to run code. A failure of the code itself is a result. `code` is one word for programs. */
export class SandboxError extends Error {
  readonly code: string;

  constructor(code: string, message: string) {
    super(message);
    this.name = new.target.name;
    this.code = code;
  }
}

/** The gateway or its cluster cannot be reached. */
export class ClusterError extends SandboxError {}
/** The key or token is not known, or does not allow this. */
export class PermissionDeniedError extends SandboxError {}
/** There is no such run, session, process or file. */
export class NotFoundError extends SandboxError {}
/** The request cannot work as it is. */
export class InvalidRequestError extends SandboxError {}
/** The code never started, so it is safe to try again. */
export class NotStartedError extends SandboxError {}
/** The sandbox or the way to it is gone, and the code may have run. */
export class SandboxLostError extends SandboxError {}
/** A file could not be moved. */
export class TransferError extends SandboxError {}
