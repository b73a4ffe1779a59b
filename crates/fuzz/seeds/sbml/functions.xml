<sbml xmlns='http://www.sbml.org/sbml/level3/version2/core' level='3' version='2'><model id='m'>
<listOfFunctionDefinitions><functionDefinition id='Square'><math xmlns='http://www.w3.org/1998/Math/MathML'><lambda><bvar><ci>x</ci></bvar><apply><times/><ci>x</ci><ci>x</ci></apply></lambda></math></functionDefinition></listOfFunctionDefinitions>
<listOfFunctionDefinitions><functionDefinition id='Fourth'><math xmlns='http://www.w3.org/1998/Math/MathML'><lambda><bvar><ci>x</ci></bvar><apply><ci>Square</ci><apply><ci>Square</ci><ci>x</ci></apply></apply></lambda></math></functionDefinition></listOfFunctionDefinitions>
<listOfCompartments><compartment id='V'/></listOfCompartments>
<listOfSpecies><species id='A' compartment='V' initialConcentration='2'/></listOfSpecies>
<listOfParameters><parameter id='p' value='0' constant='true'/></listOfParameters>
<listOfParameters><parameter id='x' value='7' constant='true'/></listOfParameters>
<listOfInitialAssignments><initialAssignment symbol='p'><math xmlns='http://www.w3.org/1998/Math/MathML'><apply><plus/><ci>V</ci><apply><divide/><csymbol definitionURL='http://www.sbml.org/sbml/symbols/avogadro'>s</csymbol><cn>6.02214179e23</cn></apply></apply></math></initialAssignment></listOfInitialAssignments>
<listOfInitialAssignments><initialAssignment symbol='V'><math xmlns='http://www.w3.org/1998/Math/MathML'><apply><ci>Fourth</ci><apply><plus/><ci>A</ci><cn>1</cn></apply></apply></math></initialAssignment></listOfInitialAssignments></model></sbml>
