(* stacks MODE... SECONDS: each mode crosses between OCaml's stacks and C's in its own way. Every
   function adds to its callee's result, so none is left by a tail call. *)
external c_allocating : int -> int = "c_allocating"
external c_noalloc : int -> int = "c_noalloc" [@@noalloc]
external c_blocking : int -> int = "c_blocking"
external c_many : int -> int -> int -> int -> int -> int -> int -> int -> int = "none" "c_many"
external c_calling_back : (int -> int) -> int -> int = "c_calling_back"
external c_raising : int -> int = "c_raising"
external c_wait : unit -> int = "c_wait"

open Effect
open Effect.Deep

type _ Effect.t += Ask : int Effect.t

exception Stop of int

let size = ref 20000

let[@inline never] spin n =
  let sum = ref 0 in
  for i = 1 to n do
    sum := Sys.opaque_identity (!sum + i)
  done;
  !sum

let[@inline never] calls n =
  1 + c_allocating n + c_noalloc n + c_blocking n + c_many n 1 2 3 4 5 6 7 + spin n

let[@inline never] collects n =
  let items = ref [] in
  for i = 1 to n do
    items := i :: !items
  done;
  if n < 100 then Gc.minor ();
  1 + List.length !items

let[@inline never] rec nests depth =
  1 + if depth = 0 then calls !size else c_calling_back nests (depth - 1)

let[@inline never] throws n = 1 + if n > 0 then raise (Stop n) else 0

let[@inline never] catches n =
  let sum = ref 0 in
  for i = 1 to 1 + (n / 100) do
    sum := (try 1 + throws i with Stop k -> k) + try 1 + c_raising 50 with Not_found -> 0
  done;
  !sum

let[@inline never] asks n =
  let answer = perform Ask in
  answer + calls n

let[@inline never] handles body n =
  let answer (type a) (request : a Effect.t) =
    match request with
    | Ask -> Some (fun (k : (a, int) continuation) -> continue k 1)
    | _ -> None
  in
  1 + try_with body n { effc = answer }

let[@inline never] passes_on n = 1 + try_with asks n { effc = (fun _ -> None) }

let[@inline never] switches n =
  let sum = ref 0 in
  for _ = 0 to n do
    sum := !sum + perform Ask
  done;
  !sum

(* A fiber's stack starts small, and is moved each time that it has to grow. *)
let[@inline never] rec descends depth = 1 + if depth = 0 then calls !size else descends (depth - 1)

let[@inline never] rec stacks_up depth =
  1 + if depth = 0 then c_noalloc (100 * !size) else handles stacks_up (depth - 1)

let[@inline never] repeat seconds work =
  let stop = Sys.time () +. seconds in
  let sum = ref (work ()) in
  while Sys.time () < stop do
    sum := !sum + work ()
  done;
  !sum

let[@inline never] waits _ = 1 + c_wait ()
let[@inline never] waits_in_fiber n = 1 + handles waits n

let[@inline never] run seconds = function
  | "calls" -> 1 + repeat seconds (fun () -> calls !size)
  | "gc" -> 1 + repeat seconds (fun () -> collects (10 * !size))
  | "callbacks" -> 1 + repeat seconds (fun () -> nests 10)
  | "exceptions" -> 1 + repeat seconds (fun () -> catches !size)
  | "effects" -> 1 + repeat seconds (fun () -> handles passes_on !size)
  | "switches" -> 1 + repeat seconds (fun () -> handles switches !size)
  | "growth" -> 1 + repeat seconds (fun () -> handles descends 300)
  | "60-handlers" -> 1 + repeat seconds (fun () -> stacks_up 60)
  | "100-handlers" -> 1 + repeat seconds (fun () -> stacks_up 100)
  | "wait" -> 1 + c_calling_back waits_in_fiber 0
  | "domains" ->
      let work () = 1 + repeat seconds (fun () -> calls !size + collects !size) in
      List.init 2 (fun _ -> Domain.spawn work) |> List.map Domain.join |> List.length
  | mode -> failwith mode

let () =
  let last = Array.length Sys.argv - 1 in
  let seconds = float_of_string Sys.argv.(last) in
  if seconds = 0. then size := 2;
  for i = 1 to last - 1 do
    ignore (Sys.opaque_identity (run seconds Sys.argv.(i)))
  done
