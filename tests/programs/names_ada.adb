procedure Names_Ada is
   Sink : Integer := 1 with Volatile;

   procedure Helper with Import, Convention => C, External_Name => "written__in_c";

   package Shop is
      procedure Put (Count : Integer) with Inline_Always;
      procedure Fill (Count : Integer) with No_Inline;
   end Shop;

   package body Shop is
      procedure Put (Count : Integer) is
      begin
         Sink := Sink * 3 + Count;
      end Put;

      procedure Fill (Count : Integer) is
      begin
         Put (Count);
      end Fill;
   end Shop;
begin
   Shop.Fill (Sink);
   Helper;
end Names_Ada;
